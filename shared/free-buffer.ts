const closedPort = new MessageChannel().port1;
closedPort.close();

/**
 * Gives an array's memory back now, by sending it to a closed port. The garbage collector lets hundreds of megabytes
 * pile up first. Every view of the buffer becomes empty, so the caller must hold the only ones.
 */
export const freeBuffer = ({ buffer }: ArrayBufferView): void => closedPort.postMessage(null, [buffer as ArrayBuffer]);

export const isLargeBuffer = ({ byteLength }: ArrayBufferView): boolean => byteLength >= 2 ** 20;

/** Frees an array that is large, such as a batch of images, and leaves a small one to the garbage collector. */
export function freeLargeBuffer(array: ArrayBufferView): void {
  if (isLargeBuffer(array)) freeBuffer(array);
}
