import type { ServerEndpoint } from '../../federation/invitation.js';
import { sleep } from '../../shared/async/abort.js';
import { type DisconnectedError, TimeoutError } from './transport.js';

const RETRY_MS = { first: 50, longest: 2000 };
const SPREAD_MS = { step: 20_000, widest: 60_000 };

/**
 * How long to wait after so many failures in a row. The jitter keeps a fleet from coming back all at once. If the last went
 * `timedOut` and was not the first, such a fleet may be swamping the server, and so it spreads out further each time.
 */
export function backoffDelayMs(failures: number, timedOut: boolean, jitter: number): number {
  const spreadMs = timedOut ? Math.min(SPREAD_MS.step * (failures - 1), SPREAD_MS.widest) : 0;
  return (Math.min(RETRY_MS.first * 2 ** failures, RETRY_MS.longest) * (1 + jitter)) / 2 + spreadMs * jitter;
}

export const backoff = (failures: number, lastError: DisconnectedError, signal?: AbortSignal) =>
  sleep(backoffDelayMs(failures, lastError instanceof TimeoutError, Math.random()), signal);

/** Gives the endpoint to dial: the same as last time, or after a failure the server's next address. */
export function createEndpointRotation({
  address,
  standbys = [],
  trust,
}: ServerEndpoint): (failed?: boolean) => ServerEndpoint {
  const addresses = [address, ...standbys];
  let index = 0;
  return (failed = false) => {
    index = (index + Number(failed)) % addresses.length;
    return { address: addresses[index], trust };
  };
}
