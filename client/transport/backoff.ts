import type { ServerEndpoint } from '../../federation/invitation.js';
import { sleep } from '../../shared/async/abort.js';
import { type DisconnectedError, TimeoutError } from './transport.js';

const RETRY_MS = { first: 50, longest: 2000 };
const SPREAD_MS = { step: 20_000, widest: 60_000 };

/**
 * The delay after `failures` consecutive failures: exponential backoff, with `jitter` in [0, 1) so that clients do not
 * all reconnect at once. Repeated timeouts suggest an overloaded server, so each one widens the jitter further.
 */
export function backoffDelayMs(failures: number, timedOut: boolean, jitter: number): number {
  const spreadMs = timedOut ? Math.min(SPREAD_MS.step * (failures - 1), SPREAD_MS.widest) : 0;
  const ceilingMs = Math.min(RETRY_MS.first * 2 ** failures, RETRY_MS.longest);
  return (ceilingMs * (1 + jitter)) / 2 + spreadMs * jitter;
}

export const backoff = (failures: number, lastError: DisconnectedError, signal?: AbortSignal) =>
  sleep(backoffDelayMs(failures, lastError instanceof TimeoutError, Math.random()), signal);

/** Returns a function that picks the endpoint to dial: the previous one, or after a failure the next standby. */
export function createEndpointRotation({
  address,
  standbys = [],
  trust,
}: ServerEndpoint): (failed?: boolean) => ServerEndpoint {
  const addresses = [address, ...standbys];
  let index = 0;
  return (failed = false) => {
    if (failed) index = (index + 1) % addresses.length;
    return { address: addresses[index], trust };
  };
}
