import { range } from '../../shared/math.js';

/** A length that is known only when a step runs: `factor` times the product of named sizes, such as 784 x batch. */
export interface SymbolicDim {
  readonly factor: number;
  readonly names: readonly string[];
}

export type Dim = number | SymbolicDim;
export type Shape = readonly Dim[];

/** The value of each named size in one run of a step. */
export type Sizes = Readonly<Record<string, number>>;

/** A length that may differ from one run of a compiled step to the next. */
export function symbolic(name: string): SymbolicDim {
  if (!/^[a-z][a-zA-Z0-9]*$/.test(name)) throw new RangeError(`"${name}" cannot name a size: use letters and digits`);
  return { factor: 1, names: [name] };
}

const toSymbolic = (dim: Dim): SymbolicDim => (typeof dim === 'number' ? { factor: dim, names: [] } : dim);
const simplifyDim = ({ factor, names }: SymbolicDim): Dim =>
  names.length ? { factor, names: names.toSorted() } : factor;

export const multiplyDims = (dims: Shape): Dim =>
  simplifyDim({
    factor: dims.reduce<number>((factor, dim) => factor * toSymbolic(dim).factor, 1),
    names: dims.flatMap((dim) => toSymbolic(dim).names),
  });

/** `dividend / divisor`, if that is a whole number for every value of the named sizes. */
export function divideDims(dividend: Dim, divisor: Dim): Dim | undefined {
  const names = [...toSymbolic(dividend).names];
  for (const name of toSymbolic(divisor).names) {
    if (!names.includes(name)) return undefined;
    names.splice(names.indexOf(name), 1);
  }
  const factor = toSymbolic(dividend).factor / toSymbolic(divisor).factor;
  return Number.isInteger(factor) ? simplifyDim({ factor, names }) : undefined;
}

export const formatDim = (dim: Dim): string =>
  typeof dim === 'number' ? String(dim) : [...(dim.factor === 1 ? [] : [dim.factor]), ...dim.names].join('*');

export const formatShape = (shape: Shape): string => `[${shape.map(formatDim).join(', ')}]`;

export const sameDim = (a: Dim, b: Dim): boolean => formatDim(a) === formatDim(b);

export const sameShape = (a: Shape, b: Shape): boolean =>
  a.length === b.length && a.every((dim, i) => sameDim(dim, b[i]));

export const resolveDim = (dim: Dim, sizes: Sizes): number =>
  typeof dim === 'number' ? dim : dim.names.reduce((length, name) => length * sizes[name], dim.factor);

export const resolveShape = (shape: Shape, sizes: Sizes): number[] => shape.map((dim) => resolveDim(dim, sizes));

/** For the few places that need a length at trace time. */
export function requireFixedDim(dim: Dim, label: string): number {
  if (typeof dim !== 'number') throw new RangeError(`${label} must have a fixed length, not ${formatDim(dim)}`);
  return dim;
}

/** `shape` with leading ones, up to `rank` axes. */
export const padRank = (shape: Shape, rank: number): Shape => [...range(rank - shape.length).map(() => 1), ...shape];

/** NumPy's rule: shapes align on the right, and a length of 1 stretches. */
export function broadcastShapes(...shapes: Shape[]): Shape {
  const rank = Math.max(...shapes.map((shape) => shape.length));
  return range(rank).map((axis) => {
    const dims = shapes.map((shape) => padRank(shape, rank)[axis]).filter((dim) => dim !== 1);
    if (dims.some((dim) => !sameDim(dim, dims[0]))) {
      throw new RangeError(`Shapes ${shapes.map(formatShape).join(' and ')} do not broadcast`);
    }
    return dims[0] ?? 1;
  });
}

export const computeStrides = (shape: Shape): Dim[] => shape.map((_, axis) => multiplyDims(shape.slice(axis + 1)));

export const invertPermutation = (order: readonly number[]): number[] => order.map((_, axis) => order.indexOf(axis));
