// What WebGPU guarantees to a shader on any adapter.

export const MAX_THREADS = 256;
export const MAX_WORKGROUP_BYTES = 16384;
/** Storage buffers. */
export const MAX_BUFFERS = 8;
