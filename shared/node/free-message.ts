import { freeBuffer } from '../free-buffer.js';

/** Small buffers are cut from a pool that the whole process shares. */
const MIN_UNPOOLED_BYTES = Math.max(2 ** 16, Buffer.poolSize);
/** What gRPC and protobuf put around a chunk. */
const FRAMING_BYTES = 1024;

/**
 * Frees a handled gRPC message's memory at once, unless it shares its buffer. The next message then reuses pages that
 * are already mapped, and no garbage collection is triggered.
 */
export function freeMessage(bytes: Uint8Array | undefined): void {
  if (bytes && bytes.length > MIN_UNPOOLED_BYTES && bytes.buffer.byteLength - bytes.length < FRAMING_BYTES)
    freeBuffer(bytes);
}
