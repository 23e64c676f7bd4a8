import { setFlagsFromString } from 'node:v8';

/**
 * V8 counts new buffers against the heap's allowance for growth. With a small heap and a stream of payloads, it starts
 * a full collection every few replies, which takes a third of a server's time. This sets the allowance to V8's maximum.
 * Call it only in Covey's own processes, never in an app that embeds Covey.
 */
export const reduceGcFrequency = (): void => setFlagsFromString('--heap-growing-percent=300');
