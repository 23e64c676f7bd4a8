import * as z from 'zod';
import type { FeatureDeclaration } from './read-options.js';
import { dataKinds } from './rows.js';
import { normalizeColumnName } from './tables/cells.js';
import { MAX_COLUMNS } from './tables/column-roles.js';
import { nameColumns } from './tables/contract-check.js';
import { IDENTIFIER_KINDS } from './tables/identifiers.js';

/** A column that looks like an identifier of this kind, or that is `absent` at some site. */
export const leftOutColumnSchema = z.object({ name: z.string(), reason: z.enum([...IDENTIFIER_KINDS, 'absent']) });

/** The layout of a client's data, which reveals nothing about any row. */
export const layoutSchema = z.object({
  kind: z.enum(dataKinds),
  /** The shape of one example. A table has none. */
  shape: z.array(z.int().positive()).min(1).max(3).optional(),
  /** A table's features. */
  columns: z.array(z.string()).min(1).max(MAX_COLUMNS).optional(),
  label: z.string().optional(),
  header: z.array(z.string()).optional(),
  array: z.boolean().optional(),
  /** The usual time between the steps of a series. */
  interval: z.number().positive().optional(),
  /** Columns that are not to be trained on. A client reports nothing of their values. */
  leftOut: z.array(leftOutColumnSchema).max(MAX_COLUMNS).optional(),
});

export type LeftOutColumn = z.output<typeof leftOutColumnSchema>;
export type DataLayout = z.output<typeof layoutSchema>;

/** The names that are not among the others. */
export function findAbsentNames(names: readonly string[] = [], among: readonly string[] = []): string[] {
  const keys = new Set(among.map(normalizeColumnName));
  return names.filter((name) => !keys.has(normalizeColumnName(name)));
}

/** Months differ in length and clocks jitter, so only intervals that differ by more than this factor are different ones. */
const MAX_INTERVAL_RATIO = 1.5;

function findIntervalMismatch({ interval: own }: DataLayout, { interval: other }: DataLayout): string | undefined {
  if (!own || !other || Math.max(own / other, other / own) <= MAX_INTERVAL_RATIO) return undefined;
  return `its steps are ${own} apart, and the federation's ${other} (in seconds, if they are dates); resample it`;
}

function findShapeMismatch(local: DataLayout, other: DataLayout): string | undefined {
  if (local.kind !== other.kind) return `it holds ${local.kind} data, and the federation trains on ${other.kind} data`;
  if (local.kind === 'table') return findIntervalMismatch(local, other);
  if (String(local.shape) === String(other.shape)) return undefined;
  return `its examples have the shape [${local.shape}], and the federation's have [${other.shape}]`;
}

/**
 * Columns can be matched by name only if the names mean the same. Those of an array are just positions, and a label that
 * is taken by default is whatever column comes last.
 */
function findExtraColumnProblem(local: DataLayout, other: DataLayout, extra: readonly string[]): string | undefined {
  if (local.array || other.array) return `it has ${nameColumns(extra)}, which the federation's arrays lack`;
  if (!local.label || !other.label || findAbsentNames([local.label], [other.label]).length === 0) return undefined;
  return `it takes "${local.label}" for its label, and the federation "${other.label}"; name the label in data.label`;
}

/**
 * Explains why a client's data does not have the agreed layout, or returns undefined. Columns may come in any order,
 * and extra ones are ignored. `unused` are columns that the federation is known to leave out.
 */
export function findLayoutMismatch(
  local: DataLayout,
  agreed: DataLayout,
  unused: readonly string[] = [],
): string | undefined {
  const shapeMismatch = findShapeMismatch(local, agreed);
  if (shapeMismatch) return shapeMismatch;
  const missing = findAbsentNames(agreed.columns, local.columns);
  const extra = findAbsentNames(local.columns, [...(agreed.columns ?? []), ...unused]);
  if (local.label && missing.includes(local.label))
    return `it takes "${local.label}" for its label, and the federation for a feature; name the label in data.label`;
  if (missing.length === 0) return extra.length > 0 ? findExtraColumnProblem(local, agreed, extra) : undefined;
  const unnamed = [...missing, ...extra].some((each) => /^column\d+$/.test(each));
  const advice = unnamed ? '; for a file with no header, name the columns in data.columns' : '';
  return `it lacks ${nameColumns(missing)}, which the federation trains on${advice}`;
}

/** Explains why two clients cannot train together even on the columns that both have, or returns undefined. */
export function findLayoutConflict(
  local: DataLayout,
  other: DataLayout,
  { needsSameColumns = false } = {},
): string | undefined {
  const missing = findAbsentNames(other.columns, local.columns);
  const extra = findAbsentNames(local.columns, other.columns);
  if (missing.length + extra.length === 0) return findShapeMismatch(local, other);
  const canShare = missing.length < (other.columns?.length ?? 0) && !findExtraColumnProblem(local, other, extra);
  if (canShare && !needsSameColumns) return undefined;
  return (
    findLayoutMismatch(local, other) ??
    `it has ${nameColumns(extra)}, which another site lacks; list that in data.ignore, or declare data.features`
  );
}

/**
 * The first client's layout, with the columns that all of them have. A column is left out for all if any of them
 * leaves it out.
 */
export function mergeLayouts(layouts: readonly DataLayout[]): DataLayout {
  const [{ kind, shape, columns, label, header, array, interval }] = layouts;
  if (!columns) return { kind, shape };
  const holders = new Map<string, { name: string; count: number }>();
  for (const name of layouts.flatMap((layout) => layout.columns ?? [])) {
    const holder = holders.get(normalizeColumnName(name)) ?? { name, count: 0 };
    holder.count++;
    holders.set(normalizeColumnName(name), holder);
  }
  const absent = [...holders.values()].filter(({ count }) => count < layouts.length).map(({ name }) => name);
  const allLeftOut = [
    ...absent.map((name) => ({ name, reason: 'absent' as const })),
    ...layouts.flatMap((layout) => layout.leftOut ?? []),
  ];
  const leftOut = [...new Map(allLeftOut.map((each) => [normalizeColumnName(each.name), each])).values()];
  return {
    kind,
    columns: findAbsentNames(columns, absent),
    label,
    header,
    array,
    ...(interval && { interval }),
    ...(leftOut.length > 0 && { leftOut }),
  };
}

export const listRequiredColumns = (features: readonly Pick<FeatureDeclaration, 'name' | 'optional'>[]) =>
  features.filter(({ optional }) => !optional).map(({ name }) => name);
