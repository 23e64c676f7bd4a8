/** Cuts `values` into consecutive batches. The last may be short. */
export function* inBatches<T>(values: readonly T[], batchSize: number): Generator<T[]> {
  for (let start = 0; start < values.length; start += batchSize) yield values.slice(start, start + batchSize);
}
