import type { Endpoint } from '../shared/invitation.js';
import { pause } from '../shared/turns.js';

const RETRY_MS = { first: 50, longest: 2000 };

/** How long to wait after so many failures in a row. The jitter keeps a fleet from coming back all at once. */
export const backOff = (failures: number, signal?: AbortSignal) =>
  pause(Math.min(RETRY_MS.first * 2 ** failures, RETRY_MS.longest) * (0.5 + Math.random() / 2), signal);

/** Gives the endpoint to dial: the same as last time, or after a failure the server's next address. */
export function rotation({ address, standbys = [], trust }: Endpoint): (failed?: boolean) => Endpoint {
  const all = [address, ...standbys];
  let turn = 0;
  return (failed = false) => {
    turn = (turn + Number(failed)) % all.length;
    return { address: all[turn], trust };
  };
}
