import type { Endpoint } from '../shared/invitation.js';
import { pause } from '../shared/turns.js';
import { type Disconnected, Unanswered } from './transport.js';

const RETRY_MS = { first: 50, longest: 2000 };
const SPREAD_MS = { step: 20_000, widest: 60_000 };

/**
 * How long to wait after so many failures in a row. The jitter keeps a fleet from coming back all at once. If the last went
 * `unanswered` and was not the first, such a fleet may be swamping the server, and so it spreads out further each time.
 */
export function retryMs(failures: number, unanswered: boolean, draw: number): number {
  const spread = unanswered ? Math.min(SPREAD_MS.step * (failures - 1), SPREAD_MS.widest) : 0;
  return (Math.min(RETRY_MS.first * 2 ** failures, RETRY_MS.longest) * (1 + draw)) / 2 + spread * draw;
}

export const backOff = (failures: number, last: Disconnected, signal?: AbortSignal) =>
  pause(retryMs(failures, last instanceof Unanswered, Math.random()), signal);

/** Gives the endpoint to dial: the same as last time, or after a failure the server's next address. */
export function rotation({ address, standbys = [], trust }: Endpoint): (failed?: boolean) => Endpoint {
  const all = [address, ...standbys];
  let turn = 0;
  return (failed = false) => {
    turn = (turn + Number(failed)) % all.length;
    return { address: all[turn], trust };
  };
}
