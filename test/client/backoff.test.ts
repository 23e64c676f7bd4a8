import { expect, test } from 'vitest';
import { backoffDelayMs } from '../../client/transport/backoff.js';
import { DisconnectedError, TimeoutError, withTimeout } from '../../client/transport/transport.js';

test('a fleet spreads out only when a second try goes unanswered, and then further each time', () => {
  const longest = (unanswered) => [1, 2, 3, 50].map((failures) => backoffDelayMs(failures, unanswered, 1));
  expect(longest(false)).toEqual([100, 200, 400, 2000]);
  expect(longest(true)).toEqual([100, 20_200, 40_400, 62_000]);
  expect(backoffDelayMs(50, true, 0)).toBe(1000);
});

test('silence is told from a connection that fails', async () => {
  const transport = {};
  const never = new Promise((_, reject) =>
    Object.assign(transport, { close: (why) => reject(new DisconnectedError(why)) }),
  );
  await expect(withTimeout(transport, 1, never)).rejects.toBeInstanceOf(TimeoutError);
  await expect(withTimeout(transport, 60_000, Promise.reject(new DisconnectedError()))).rejects.not.toBeInstanceOf(
    TimeoutError,
  );
});
