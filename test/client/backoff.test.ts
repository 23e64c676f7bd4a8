import { expect, test } from 'vitest';
import { backoffDelayMs, createEndpointRotation } from '../../client/transport/backoff.js';

test('a fleet spreads out only when a second try goes unanswered, and then further each time', () => {
  const longestDelays = (timedOut) => [1, 2, 3, 50].map((failures) => backoffDelayMs(failures, timedOut, 1));
  expect(longestDelays(false)).toEqual([100, 200, 400, 2000]);
  expect(longestDelays(true)).toEqual([100, 20_200, 40_400, 62_000]);
  expect(backoffDelayMs(50, true, 0)).toBe(1000);
});

test('a client dials the next standby only after a failure, and comes back to the first server', () => {
  const pickEndpoint = createEndpointRotation({ address: 'first', standbys: ['standby'], trust: 'ca' });
  const dialled = [false, false, true, false, true].map((failed) => pickEndpoint(failed).address);
  expect(dialled).toEqual(['first', 'first', 'standby', 'standby', 'first']);
});
