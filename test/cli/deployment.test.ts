import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { SITES, startDeployment } from '../support/deployment.js';

test('one server and three clients, each with its own CSV file, finish a run and all have the model', async () => {
  const { cwd, server, client } = await startDeployment();
  expect(await client('bad').exited).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('bad.csv, line 3, column "acid"'),
  });
  const [{ status, events, done }, ...clients] = await Promise.all(
    [server, ...SITES.map((site) => client(site))].map(({ exited }) => exited),
  );
  expect(status).toBe(0);
  expect(events.filter(({ clients }) => clients === 3)).toHaveLength(6);
  expect(done.metrics.accuracyWorst).toBeGreaterThan(0.9);
  for (const each of clients) {
    expect(each.status).toBe(0);
    expect(readFileSync(each.done.modelPath)).toEqual(readFileSync(join(cwd, 'run', 'model.safetensors')));
    expect(statSync(join(each.done.modelPath, '../../../identity.json')).mode & 0o077).toBe(0);
  }
});
