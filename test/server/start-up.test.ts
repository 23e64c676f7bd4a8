import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { serve, serveInMemory } from '../support/federation.js';
import { scratch } from '../support/files.js';
import { createVirtualClock } from '../support/virtual-clock.js';

const withMissingData = () => ({ server: { data: { path: join(scratch(), 'missing.csv') } } });

test('a job with a bad input leaves no run folder behind', async () => {
  const out = join(scratch(), 'run');
  await expect(serve(withMissingData(), { out })).rejects.toThrow('missing.csv');
  expect(existsSync(out)).toBe(false);
});

test('a second server in a run folder is refused before it reads any input', async () => {
  const { out } = await serve({});
  await expect(serve(withMissingData(), { out })).rejects.toThrow('Another Covey is running');
});

test('a start that fails on an input, or on its port, unlocks the folder', async () => {
  const { out, close } = await serve({});
  await close();
  const { address } = await serve({});
  await expect(serve(withMissingData(), { out })).rejects.toThrow('missing.csv');
  await expect(serve({}, { out, listen: address })).rejects.toThrow('the port is in use');
  expect((await serve({}, { out })).resumedAfter).toBe(0);
});

test("a started server drops a session after four silent heartbeats by the run's clock", async () => {
  const clock = createVirtualClock();
  const server = await serveInMemory({ clients: { count: 2 } }, { clock, heartbeatMs: 1000 });
  await server.puppet('a').welcomed;
  clock.advance(4999);
  expect(server.matching({ event: 'left' })).toEqual([]);
  clock.advance(1);
  expect(server.matching({ event: 'left' })).toMatchObject([{ clients: ['a'] }]);
});
