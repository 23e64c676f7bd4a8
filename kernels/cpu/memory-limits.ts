// How the CPU back end spends memory. The memory plan estimates with the same figures.

/** The queries in a block of attention. Larger blocks spill from the cache, and compute more scores that causality hides. */
export const QUERIES_PER_BLOCK = 128;

/** Whether a decoding step keeps a float32 copy of 16-bit weights, of `copyBytes`. Without one it converts them at each token. */
export const widensForDecoding = (copyBytes: number, memoryBytes = Infinity): boolean => copyBytes <= memoryBytes / 2;

/** The most bytes of weights that open sessions may hold together. */
export const maxOpenWeightBytes = (memoryBytes: number | undefined): number =>
  memoryBytes === undefined ? Infinity : Math.min(1.5e9, memoryBytes / 4);
