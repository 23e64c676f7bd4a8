import { type Examples, type FeatureSpec, float32, int32, mapValues, refuse, type Tensors } from '../index.js';
import { countCategories, readColumns } from './columns.js';

const INTEGERS = { dtype: 'int32', shape: [0] } as const;
const FLOATS = { dtype: 'float32', shape: [0] } as const;

/** A round adds one tree for each margin, so tree `t` adds to margin `t % base.length`. Its nodes follow the earlier trees'. */
export const ENSEMBLE_SPECS = {
  /** Each margin before the first tree. */
  base: FLOATS,
  /** Each tree's first node. */
  roots: INTEGERS,
  /** For each node: the column that it splits on, or `LEAF`. */
  column: INTEGERS,
  /** Its left child. The right child is the node after that. */
  left: INTEGERS,
  /** 1 if a missing value goes left. */
  missingLeft: INTEGERS,
  /** What a leaf adds, or the threshold below which a number goes left. */
  value: FLOATS,
  gain: FLOATS,
  /** Where its set starts in `categorySets`, or `NO_SET`. */
  categoryStart: INTEGERS,
  /** A bit for each category, which is 1 if it goes left. */
  categorySets: INTEGERS,
} as const;

export type Ensemble = { readonly [Name in keyof typeof ENSEMBLE_SPECS]: Float32Array | Int32Array };

export const LEAF = -1;
export const NO_SET = -1;

/** Which rows go left. A split has a `threshold` or `leftCategories`. */
export interface Split {
  readonly column: number;
  readonly missingLeft: boolean;
  readonly gain: number;
  readonly threshold?: number;
  /** Of each category of the column. */
  readonly leftCategories?: readonly boolean[];
}

/** A node of a tree that is being grown. `left` is a position in the list of new nodes. */
export interface TreeNode {
  readonly value: number;
  readonly split?: Split & { readonly left: number };
}

export const toEnsemble = (weights: Tensors) => mapValues(weights, ({ data }) => data) as Ensemble;

export const toWeights = (ensemble: Ensemble): Tensors =>
  mapValues(ensemble, (data) => (data instanceof Int32Array ? int32(data) : float32(data)));

function extend(ensemble: Partial<Ensemble>, added: Partial<Record<keyof Ensemble, readonly number[]>>): Ensemble {
  return mapValues(ENSEMBLE_SPECS, ({ dtype }, name) => {
    const { [name as keyof Ensemble]: before = [] } = ensemble;
    const { [name as keyof Ensemble]: after = [] } = added;
    const values = new (dtype === 'int32' ? Int32Array : Float32Array)(before.length + after.length);
    values.set(before);
    values.set(after, before.length);
    return values;
  }) as Ensemble;
}

export const createEnsemble = (base: readonly number[]) => extend({}, { base });

const countSetWords = (categories: number) => Math.ceil(categories / 32);

function packBits(bits: readonly boolean[]): number[] {
  const words = new Array<number>(countSetWords(bits.length)).fill(0);
  for (const [i, bit] of bits.entries()) if (bit) words[i >>> 5] |= 1 << (i & 31);
  return words;
}

/** Adds a round's trees. Their roots are the first `nodes`, one for each margin. */
export function appendTrees(ensemble: Ensemble, nodes: readonly TreeNode[]): Ensemble {
  const firstNode = ensemble.column.length;
  const categorySets: number[] = [];
  const categoryStart = nodes.map(({ split }) => {
    if (!split?.leftCategories) return NO_SET;
    const start = ensemble.categorySets.length + categorySets.length;
    categorySets.push(...packBits(split.leftCategories));
    return start;
  });
  return extend(ensemble, {
    roots: Array.from(ensemble.base, (_, margin) => firstNode + margin),
    column: nodes.map(({ split }) => split?.column ?? LEAF),
    left: nodes.map(({ split }) => (split ? firstNode + split.left : 0)),
    missingLeft: nodes.map(({ split }) => Number(split?.missingLeft ?? false)),
    value: nodes.map(({ split, value }) => (split ? (split.threshold ?? 0) : value)),
    gain: nodes.map(({ split }) => split?.gain ?? 0),
    categoryStart,
    categorySets,
  });
}

export const isInSet = (sets: Ensemble['categorySets'], start: number, category: number) =>
  ((sets[start + (category >>> 5)] >>> (category & 31)) & 1) === 1;

/** The leaf of one tree that each row ends in. */
export function findLeaves(ensemble: Ensemble, tree: number, data: Examples): Int32Array {
  const { roots, column, left, missingLeft, value, categoryStart, categorySets } = ensemble;
  const columns = readColumns(data);
  const leaves = new Int32Array(data.size);
  for (let row = 0; row < leaves.length; row++) {
    let node = roots[tree];
    while (column[node] !== LEAF) {
      const x = columns[column[node]][row];
      let goesLeft: boolean;
      if (Number.isNaN(x)) goesLeft = missingLeft[node] === 1;
      else if (categoryStart[node] === NO_SET) goesLeft = x < value[node];
      else goesLeft = isInSet(categorySets, categoryStart[node], x);
      node = goesLeft ? left[node] : left[node] + 1;
    }
    leaves[row] = node;
  }
  return leaves;
}

/** Children must follow their parents, so that every path ends. */
export function findProblem(
  ensemble: Ensemble,
  features: readonly FeatureSpec[],
  marginCount: number,
): string | undefined {
  const { base, roots, column, left, missingLeft, value, gain, categoryStart, categorySets } = ensemble;
  const nodeCount = column.length;
  if (base.length !== marginCount || roots.length % marginCount !== 0) return 'its trees do not match its labels';
  if ([left, missingLeft, value, gain, categoryStart].some(({ length }) => length !== nodeCount))
    return 'its lists of nodes differ in length';
  if (roots.some((root) => root < 0 || root >= nodeCount)) return 'a tree has no root';
  for (let node = 0; node < nodeCount; node++) {
    if (column[node] === LEAF) continue;
    const feature = features[column[node]];
    if (!feature) return `node ${node} splits on no column`;
    if (left[node] <= node || left[node] + 1 >= nodeCount) return `node ${node} has no children`;
    const start = categoryStart[node];
    const words = countSetWords(countCategories(feature));
    const fitsColumn = words === 0 ? start === NO_SET : start >= 0 && start + words <= categorySets.length;
    if (!fitsColumn) return `node ${node} does not fit its column`;
  }
  return undefined;
}

/** Reads trees that came in a request, and refuses them unless they are whole. */
export function readEnsemble(weights: Tensors, features: readonly FeatureSpec[], marginCount: number): Ensemble {
  const ensemble = toEnsemble(weights);
  const problem = findProblem(ensemble, features, marginCount);
  if (problem) throw refuse(`the model is damaged: ${problem}`);
  return ensemble;
}

function startsWith(values: ArrayLike<number>, prefix: ArrayLike<number>): boolean {
  for (let i = 0; i < prefix.length; i++) if (values[i] !== prefix[i]) return false;
  return true;
}

const latestMargins = new WeakMap<Examples, { ensemble: Ensemble; margins: Float64Array }>();

/**
 * `[rows, margins]`. Each round's ensemble extends the one before, so the last result for these rows is kept, and only the new
 * trees are added to it. The bits are those of a computation from scratch.
 */
export function computeMargins(ensemble: Ensemble, data: Examples): Float64Array {
  const { base, roots, value } = ensemble;
  const latest = latestMargins.get(data);
  const names = Object.keys(ENSEMBLE_SPECS) as (keyof Ensemble)[];
  const known = latest && names.every((name) => startsWith(ensemble[name], latest.ensemble[name])) ? latest : undefined;
  const margins =
    known?.margins.slice() ?? new Float64Array(data.size * base.length).map((_, i) => base[i % base.length]);
  for (let tree = known?.ensemble.roots.length ?? 0; tree < roots.length; tree++) {
    const leaves = findLeaves(ensemble, tree, data);
    for (let row = 0; row < leaves.length; row++)
      margins[row * base.length + (tree % base.length)] += value[leaves[row]];
  }
  // A copy, since a request's memory may be freed or used again.
  latestMargins.set(data, { ensemble: extend(ensemble, {}), margins });
  return margins;
}
