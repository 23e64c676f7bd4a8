const closedPort = new MessageChannel().port1;
closedPort.close();

/**
 * Gives an array's memory back now, by sending it to a closed port. The garbage collector lets hundreds of megabytes
 * pile up first. Every view of the buffer becomes empty, so the caller must hold the only ones.
 */
export const freeBuffer = ({ buffer }: ArrayBufferView): void => closedPort.postMessage(null, [buffer as ArrayBuffer]);
