import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { getHeapCodeStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';
import fedavg from '../../methods/averaging/fedavg.js';
import { total } from '../../shared/math.js';
import { METHODS_URL, sets, simulated } from '../support/cli.js';
import { backendOf, fastBackends } from '../support/engines.js';
import { fruitData, serve } from '../support/federation.js';
import { filesUnder, fruitCsv, scratch } from '../support/files.js';

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');

test('over 1,000 rounds, memory, GPU buffers, listeners, open files and disk stay level', async () => {
  const backend = fastBackends.at(-1);
  const { counters } = await backendOf(backend);
  const samples = {};
  const warnings = [];
  process.on('warning', (warning) => warnings.push(warning.message));

  // FedAvg, with a private state so that clients write to disk too. A task's handler is a moment when all else is at rest.
  const method = {
    ...fedavg,
    create(setup) {
      const inner = fedavg.create(setup);
      const [train] = inner.tasks;
      const run = train.run;
      train.run = async (request, client) => {
        if ([200, 1000].includes(client.round)) samples[client.round] = await sample();
        return { ...(await run(request, client)), state: { round: client.round } };
      };
      return inner;
    },
  };
  const job = { rounds: 1000, model: { name: 'mlp', hidden: [256] }, clients: { count: 1 }, evaluate: { every: 10 } };
  const server = await serve(job, { method, backend, onEvent() {} });
  async function sample() {
    for (let pass = 0; pass < 3; pass++) await new Promise((resolve) => setImmediate(() => resolve(collectGarbage())));
    const files = [server.out, server.homes].flatMap((folder) => filesUnder(folder).map((name) => join(folder, name)));
    const { heapUsed, arrayBuffers } = process.memoryUsage();
    // V8 is still compiling functions at round 1,000, by an amount that depends on what this worker ran before.
    const compiled = getHeapCodeStatistics();
    return {
      bytes: heapUsed + arrayBuffers - compiled.code_and_metadata_size - compiled.bytecode_and_metadata_size,
      gpuBuffers: counters?.liveBuffers,
      handles: process.getActiveResourcesInfo().length,
      openFiles: readdirSync('/dev/fd').length,
      files: files.length,
      diskBytes: total(files.map((path) => statSync(path, { throwIfNoEntry: false })?.size ?? 0)),
    };
  }
  await server.client('a', { data: fruitData('a', 10), onEvent() {} }).done;

  const warm = samples[200];
  const late = samples[1000];
  expect(warnings).toEqual([]);
  expect(late.gpuBuffers).toBe(warm.gpuBuffers);
  for (const count of ['handles', 'openFiles', 'files'])
    expect(late[count], count).toBeLessThanOrEqual(warm[count] + 3);
  // One copy of the model is 7 kB, so keeping one a round would add 5.6 MB to either. The disk gains a line a round, in the
  // database and in metrics.jsonl.
  expect(late.bytes - warm.bytes).toBeLessThan(2e6);
  expect(late.diskBytes - warm.diskBytes).toBeLessThan(800 * 600);
});

test("for a mean, the server's memory is the same with 10 clients and 1,000", async () => {
  const plugin = `
    import { defineMethod, float32, task, tensors, z } from '${METHODS_URL}';
    const update = { w: float32(new Float32Array(100_000).fill(1)) };
    const send = task({ name: 'send', request: {}, reply: { update: tensors(update) }, run: async () => ({ reply: { update } }) });
    export default defineMethod({ name: 'weigh', version: 1, summary: '', options: z.strictObject({}), create: () => ({
      tasks: [send],
      initial: () => ({}),
      async round(state, federation) {
        const { update } = await federation.mean(send, {});
        federation.report({ mean: update.w.data[0], peakKib: process.resourceUsage().maxRSS });
        return state;
      },
    }) });`;
  const folder = scratch({ 'weigh.mjs': plugin, 'fruit.csv': fruitCsv(1500, 1) });
  // Both take 1,000 replies of 400 kB, so that the garbage collector has the same to do.
  const peakWith = async (count) => {
    const job = sets({ method: 'weigh', 'data.path': 'fruit.csv', 'clients.count': count, rounds: 1000 / count });
    const { done, events } = await simulated(folder, '--plugin', 'weigh.mjs', '--workers', '2', ...job);
    expect(events[0].clients).toEqual(count);
    expect(done.metrics.mean).toBe(1);
    return done.metrics.peakKib;
  };
  // Holding the replies would triple the peak of 200 MB. The timing of garbage collection moves it by up to a quarter.
  expect((await peakWith(1000)) / (await peakWith(10))).toBeLessThan(1.5);
});
