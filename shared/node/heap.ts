import { setFlagsFromString } from 'node:v8';

/**
 * V8 counts new buffers against the room that it leaves a heap to grow. With a small heap and a stream of payloads, it
 * then starts a full collection every few replies, which takes a third of a server's time. This fixes the room at the
 * most that V8 ever gives. It is for Covey's own processes, never for an app's.
 */
export const reduceGcFrequency = (): void => setFlagsFromString('--heap-growing-percent=300');
