import { range } from '../../shared/math.js';
import { isSoftwareAdapter, type KernelTuning, type KernelVariant, listVariants, tunings } from './tuning.js';

export interface NamedTuning {
  /** `software`, or a variant of each family, such as `tile128+subgroups`. A run records it. */
  readonly name: string;
  readonly tuning: KernelTuning;
}

const SOFTWARE_TUNING: NamedTuning = { name: 'software', tuning: tunings.software };

/** Takes one variant of each family. */
export const combineVariants = (variants: readonly KernelVariant[]): NamedTuning => ({
  name: variants.map(({ name }) => name).join('+'),
  tuning: Object.assign({}, tunings.hardware, ...variants.map(({ settings }) => settings)),
});

export function groupByFamily(variants: readonly KernelVariant[]): KernelVariant[][] {
  const families = new Set(variants.map(({ family }) => family));
  return [...families].map((family) => variants.filter((variant) => variant.family === family));
}

/** The tuning that an adapter has before anything is measured. It needs no optional feature. */
export const getPortableTuning = (adapter: GPUAdapter): NamedTuning =>
  isSoftwareAdapter(adapter)
    ? SOFTWARE_TUNING
    : combineVariants(listVariants(adapter).filter(({ portable }) => portable));

/** The tuning of this name, if `variants` has all its parts. */
export function findTuning(variants: readonly KernelVariant[], name: unknown): NamedTuning | undefined {
  const parts = String(name).split('+');
  const families = groupByFamily(variants);
  const found = families.flatMap((family, place) => family.filter((variant) => variant.name === parts[place]));
  return found.length === families.length && found.length === parts.length ? combineVariants(found) : undefined;
}

/** Small products get small tiles, to keep a device busy. With this, small cases reach the tiles that large ones get. */
export const withLargestTiles = (tuning: KernelTuning): KernelTuning => ({ ...tuning, targetWorkgroups: 1 });

/** The fewest tunings under which small cases reach every kernel variant that an adapter can run. */
export function listCoveringTunings(adapter: GPUAdapter): NamedTuning[] {
  const families = groupByFamily(listVariants(adapter, { float16: true }));
  const combinations = range(Math.max(...families.map(({ length }) => length))).map((i) =>
    combineVariants(families.map((variants) => variants[Math.min(i, variants.length - 1)])),
  );
  return [
    SOFTWARE_TUNING,
    { name: 'hardware', tuning: tunings.hardware },
    ...combinations.map(({ name, tuning }) => ({ name, tuning: withLargestTiles(tuning) })),
  ];
}
