import { expect, test } from 'vitest';
import { DisconnectedError, TimeoutError, withTimeout } from '../../client/transport/transport.js';

test('silence is told from a connection that fails', async () => {
  const transport = {};
  const silentCall = new Promise((_, reject) => {
    transport.close = (reason) => reject(new DisconnectedError(reason));
  });
  await expect(withTimeout(transport, 1, silentCall)).rejects.toBeInstanceOf(TimeoutError);

  const failure = new DisconnectedError('the connection was reset');
  await expect(withTimeout(transport, 60_000, Promise.reject(failure))).rejects.toBe(failure);
});
