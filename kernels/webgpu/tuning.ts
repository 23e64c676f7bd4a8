/**
 * Which variants of the kernels a device runs. Variants add in different orders, so the choice follows from the adapter
 * and never from a timing: one machine must always give the same bits.
 */
export interface Tuning {
  /** How the threads of a matrix product pass operands to each other, if at all. */
  readonly sharing: 'workgroup' | 'subgroup' | 'none';
  /** A product with fewer results than this is cut along its inner axis, to keep the device busy. */
  readonly busyResults: number;
  /** A long reduction with fewer results than this gives each a whole workgroup. */
  readonly fewResults: number;
  /** In an element-wise kernel. */
  readonly elementsPerThread: number;
}

/** The threads that a software driver runs as one 256-bit vector. */
export const LANES = 8;

/** On a CPU, barriers are dear, starting a thread costs as much as an element, and a few workgroups fill the cores. */
const software = { busyResults: 2 ** 13, fewResults: 64, elementsPerThread: 16 };

export const tunings = {
  hardware: { sharing: 'workgroup', busyResults: 2 ** 16, fewResults: Infinity, elementsPerThread: 1 },
  software: { ...software, sharing: 'none' },
  softwareWithSubgroups: { ...software, sharing: 'subgroup' },
} satisfies Record<string, Tuning>;

export const describeAdapter = ({ info }: GPUAdapter): string =>
  [info.vendor, info.device, info.description].filter(Boolean).join(', ') || 'unnamed adapter';

/** Whether the "GPU" is a driver that runs on the CPU, and so is far slower than the cpu back end. */
export const isSoftware = (adapter: GPUAdapter): boolean =>
  adapter.info.isFallbackAdapter || /llvmpipe|lavapipe|swiftshader|basic.render/i.test(describeAdapter(adapter));

export function tuningFor(adapter: GPUAdapter): Tuning {
  if (!isSoftware(adapter)) return tunings.hardware;
  const { subgroupMinSize, subgroupMaxSize } = adapter.info;
  const fits = adapter.features.has('subgroups') && subgroupMinSize === LANES && subgroupMaxSize === LANES;
  return fits ? tunings.softwareWithSubgroups : tunings.software;
}
