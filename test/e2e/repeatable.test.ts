import { describe, expect, test } from 'vitest';
import { covey, sets, simulated } from '../support/cli.js';
import { fruitCsv, SEEDED_FRUIT_JOB as job, scratch } from '../support/files.js';

/** A built-in method under another name, in which one client takes one step at a rate that is a little off. */
const nudged = (method) => `
  import { loadBuiltInMethod } from 'covey-fl/methods/builtins';
  const base = await loadBuiltInMethod('${method}');
  export default { ...base, name: 'nudged', create(setup) {
    const method = base.create(setup);
    const train = { ...setup.job.train, optimizer: { ...setup.job.train.optimizer, lr: Number(process.env.LR) } };
    const [usual, other] = [method.tasks[0].run, base.create({ ...setup, job: { ...setup.job, train } }).tasks[0].run];
    method.tasks[0].run = (request, client) => (client.id === 'client-3' ? other : usual)(request, client);
    return method;
  } };`;

describe.each(['fedavg', 'local'])('under %s', (method) => {
  const folder = scratch({ 'job.yaml': job, 'fruit.csv': fruitCsv(400, 1), 'nudged.ts': nudged(method) });
  const args = (out, ...more) => ['job.yaml', '--out', out, ...sets({ method }), ...more];
  const command = (...rest) => ['simulate', '--backend', 'cpu', '--json', ...args(...rest)];
  const runAndHash = async (...rest) => (await simulated(folder, ...args(...rest))).done.modelSha256;
  let undisturbed: Promise<string>;
  const expectedHash = () => {
    undisturbed ??= runAndHash('one', '--workers', '1');
    return undisturbed;
  };

  test('one seed gives one hash with 1, 2 or 8 workers, and another seed another', async () => {
    for (const workers of ['2', '8'])
      expect(await runAndHash(`workers-${workers}`, '--workers', workers)).toBe(await expectedHash());
    expect(await runAndHash('seed', ...sets({ seed: 2 }))).not.toBe(await expectedHash());
  });

  test("changing one client's step changes the hash", async () => {
    const withRate = async (LR) =>
      (
        await covey(command(`lr-${LR}`, '--plugin', 'nudged.ts', ...sets({ method: 'nudged' })), {
          cwd: folder,
          env: { LR },
        })
      ).done.modelSha256;
    expect(await withRate('0.01')).toBe(await expectedHash());
    expect(await withRate('0.01001')).toMatch(new RegExp(`^(?!${await expectedHash()})[0-9a-f]{64}$`));
  });

  test('raising rounds continues a finished run', async () => {
    await runAndHash('raised', ...sets({ rounds: 2 }));
    const { events, done } = await simulated(folder, ...args('raised'));
    expect(events.map(({ round }) => round)).toEqual([3, 4, undefined]);
    expect(done.modelSha256).toBe(await expectedHash());
    expect((await simulated(folder, ...args('raised'))).events).toEqual([{ ...done, seconds: expect.any(Number) }]);
  });
});
