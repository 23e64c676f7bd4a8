// Symmetric matrices are kept as their lower triangle, row after row.

export const countTriangle = (size: number) => (size * (size + 1)) / 2;

/** Where the entry at `row` and `column` of a symmetric matrix stands in its triangle. */
export const locateEntry = (row: number, column: number) =>
  countTriangle(Math.max(row, column)) + Math.min(row, column);

/** Adds `weight` times the outer product of `vector` with itself. Indicators are mostly 0, so those rows are passed over. */
export function addOuterProduct(triangle: Float64Array, vector: Float64Array, weight: number): void {
  for (let row = 0, start = 0; row < vector.length; start += ++row) {
    const factor = weight * vector[row];
    if (factor === 0) continue;
    for (let column = 0; column <= row; column++) triangle[start + column] += factor * vector[column];
  }
}

export function addScaled(target: Float64Array, vector: Float64Array, weight: number): void {
  for (let i = 0; i < target.length; i++) target[i] += weight * vector[i];
}

export function dot(first: ArrayLike<number>, second: ArrayLike<number>, length = first.length): number {
  let sum = 0;
  for (let i = 0; i < length; i++) sum += first[i] * second[i];
  return sum;
}

/**
 * The Cholesky factor of some of a symmetric matrix's rows and columns, which are added one at a time. Vectors have an
 * entry for every row of the matrix, and those of the other rows are ignored or 0.
 */
export class CholeskyFactor {
  readonly indices: number[] = [];
  readonly #rows: number[][] = [];

  constructor(private readonly triangle: Float64Array) {}

  /** Adds a row and its column, unless no more than `tolerance` of its diagonal is left once the earlier ones are taken out. */
  tryAdd(index: number, tolerance: number): boolean {
    const row = this.#solveLower((other) => this.triangle[locateEntry(index, other)]);
    const pivot = this.triangle[locateEntry(index, index)] - dot(row, row);
    if (!(pivot > tolerance)) return false;
    this.#rows.push([...row, Math.sqrt(pivot)]);
    this.indices.push(index);
    return true;
  }

  /** The inverse of the matrix times `vector`. */
  solve(vector: Float64Array): Float64Array {
    const remainder = this.#solveLower((index) => vector[index]);
    const solution = new Float64Array(vector.length);
    for (let i = remainder.length - 1; i >= 0; i--) {
      const value = remainder[i] / this.#rows[i][i];
      solution[this.indices[i]] = value;
      for (let earlier = 0; earlier < i; earlier++) remainder[earlier] -= value * this.#rows[i][earlier];
    }
    return solution;
  }

  /** The variance of `weights · estimates`, if the matrix is the information of those estimates. */
  computeVariance(getWeight: (index: number) => number): number {
    const solution = this.#solveLower(getWeight);
    return dot(solution, solution);
  }

  #solveLower(getValue: (index: number) => number): number[] {
    const solution: number[] = [];
    for (const [i, row] of this.#rows.entries())
      solution.push((getValue(this.indices[i]) - dot(row, solution, i)) / row[i]);
    return solution;
  }
}
