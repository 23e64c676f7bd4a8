import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { runFileSite } from '../../client/node/site.js';
import { parseInvitation } from '../../federation/invitation.js';
import { Engine } from '../../kernels/engine.js';
import { createReferenceBackend } from '../../kernels/reference/backend.js';
import { readStatus } from '../../server/storage/run-folder.js';
import { recorder, serve, tally } from '../support/federation.js';
import { fruitCsv, scratch } from '../support/files.js';

const machine = (cores, memoryBytes) => ({ threads: 1, largeModelThreads: cores, memoryBytes });
const [laptop, workstation] = [machine(4, 6e9), machine(16, 48e9)];

const openEngineOn = (defaults) => async (options) =>
  new Engine(
    { ...createReferenceBackend(), info: { name: 'cpu', device: 'a stand-in' } },
    { ...options, defaults: options.defaults ?? defaults },
  );

const listMessages = (log, event) => log.matching({ event }).map(({ message }) => message);

/** Runs a server and a site up to a round, each on its own machine, in folders that an earlier call may have used. */
async function runUntil(rounds, folder, { server: onServer = {}, site: onSite = {}, job = {} } = {}) {
  const budgets = new Set();
  const method = tally({ during: async ({ compute }) => budgets.add(compute.memoryBytes) });
  const { on: serverMachine = laptop, ...serverFlags } = onServer;
  const { on: siteMachine = laptop, ...siteFlags } = onSite;
  const out = join(folder, 'run');
  const server = await serve(
    { rounds, clients: { count: 1 }, ...job },
    { method, out, openEngine: openEngineOn(serverMachine), ...serverFlags },
  );
  const site = recorder();
  const engine = await openEngineOn(siteMachine)(siteFlags);
  await runFileSite({
    name: 'a',
    invitation: parseInvitation(server.address),
    data: join(folder, 'rows.csv'),
    state: join(folder, 'state'),
    plugins: [method],
    engine,
    onEvent: site.onEvent,
  });
  await server.close();
  return {
    runId: server.runId,
    server: { settings: (await readStatus(out)).engine, warnings: listMessages(server, 'warning') },
    site: { settings: engine.settings, budgets: [...budgets], warnings: listMessages(site, 'notice') },
  };
}

const createFolder = () => scratch({ 'rows.csv': fruitCsv(20, 1) });

describe('a resumed run', () => {
  test('keeps the threads and the budget that it began with, on the server and on a site', async () => {
    const folder = createFolder();
    await runUntil(1, folder, { server: { memory: '2GB' }, site: { threads: 3 } });
    const { server, site } = await runUntil(2, folder, { server: { on: workstation }, site: { on: workstation } });
    expect(server).toEqual({ settings: { backend: 'cpu', ...machine(4, 2e9) }, warnings: [] });
    expect(site).toEqual({
      settings: { threads: 3, largeModelThreads: 3, memoryBytes: 6e9 },
      budgets: [6e9],
      warnings: [],
    });
  });

  test('follows a conflicting flag, says so, and keeps it from then on', async () => {
    const folder = createFolder();
    await runUntil(1, folder);
    const changed = await runUntil(2, folder, { server: { threads: 2 }, site: { memory: '1GB' } });
    expect(changed.server.warnings).toEqual([
      expect.stringContaining('used 1 thread (4 for a large model) so far, and goes on with 2 threads.'),
    ]);
    expect(changed.site.warnings).toEqual([
      expect.stringContaining('used a memory budget of 6 GB so far, and goes on with a memory budget of 1 GB.'),
    ]);
    const { server, site } = await runUntil(3, folder);
    expect(server.settings.threads).toBe(2);
    expect(site.budgets).toEqual([1e9]);
    expect([...server.warnings, ...site.warnings]).toEqual([]);
  });

  test('that a site joined before it recorded settings goes on with one thread and no budget', async () => {
    const folder = createFolder();
    const { runId } = await runUntil(1, folder);
    rmSync(join(folder, 'state', 'runs', runId, 'engine.json'));
    const { site } = await runUntil(2, folder);
    expect(site).toEqual({ settings: { threads: 1, largeModelThreads: 1 }, budgets: [undefined], warnings: [] });
  });
});

test('a server and a site each say that the CPU does not use f16', async () => {
  const { server, site } = await runUntil(1, createFolder(), { job: { arithmetic: 'f16' } });
  const warning = expect.stringContaining('"arithmetic: f16" is not used, since it needs the webgpu back end');
  expect(server.warnings).toEqual([warning]);
  expect(site.warnings).toEqual([warning]);
});

test('a bad number of threads is refused before anything is stored', async () => {
  await expect(serve({}, { threads: 0 })).rejects.toThrow('a whole number from 1 to 256, not 0');
});
