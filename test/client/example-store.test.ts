import { expect, test } from 'vitest';
import { appendableSource } from '../../client/sdk/appendable-source.js';
import { deleteStoredExamples, ExampleStore } from '../../client/sdk/example-store.js';
import { storedSource } from '../../client/sdk/stored-source.js';
import { writeTree } from '../../client/state/checksummed-files.js';
import { getJobAdapter } from '../../domains/index.js';
import { instantiateMethod } from '../../jobs/instance.js';
import { resolveJob } from '../../jobs/resolve.js';
import { range } from '../../shared/math.js';
import { createMemoryClientStorage } from '../../simulations/memory-server.js';

const freshFiles = () => createMemoryClientStorage('site').openStore('examples');
const numbered = (from, to) => range(to - from).map((i) => ({ x: from + i, label: (from + i) % 2 ? 'odd' : 'even' }));

async function saved(files, capacity, examples) {
  const store = await ExampleStore.open(files, capacity);
  store.add(examples);
  await store.save();
  return store;
}

/** What is in the files, whatever the capacity was. */
const readAll = async (files) => (await ExampleStore.open(files, 10_000)).list();

test('the newest examples outlast a restart, and older ones leave both memory and the files', async () => {
  const files = freshFiles();
  await saved(files, 100, numbered(0, 90));
  const store = await saved(files, 100, numbered(90, 300));
  expect(store.list()).toEqual(numbered(200, 300));
  expect(await readAll(files)).toEqual(numbered(200, 300));
  await saved(files, 10, []);
  expect(await readAll(files)).toEqual(numbered(290, 300));
});

test('a crash at any write leaves a run of consecutive examples, up to at least the last that was saved', async () => {
  for (const allowedWrites of range(6)) {
    const files = freshFiles();
    await saved(files, 200, numbered(0, 190));
    let writes = 0;
    const dying =
      (write) =>
      async (...args) => {
        if (writes++ >= allowedWrites) throw new Error('a crash');
        return write(...args);
      };
    const crashing = { ...files, put: dying(files.put), delete: dying(files.delete) };
    await expect(saved(crashing, 200, numbered(190, 350))).rejects.toThrow('a crash');
    const left = await readAll(files);
    expect(left).toEqual(numbered(left[0].x, left.at(-1).x + 1));
    expect(left[0].x).toBeLessThanOrEqual(150);
    expect(left.at(-1).x).toBeGreaterThanOrEqual(189);
  }
});

test('values that JSON lacks come back in a form that reads the same, and fields keep their order', async () => {
  const files = freshFiles();
  const example = {
    features: Float32Array.of(0.1, Number.NaN),
    bytes: Uint8Array.of(7),
    gap: Number.NaN,
    id: 5n,
    day: new Date(0),
  };
  await saved(files, 5, [example]);
  const [read] = await readAll(files);
  expect(read).toEqual({ features: example.features, bytes: [7], gap: null, id: '5', day: '1970-01-01T00:00:00.000Z' });
  expect(Object.keys(read)).toEqual(Object.keys(example));
});

test('an example that cannot be stored is an error, and changes nothing', async () => {
  const store = await saved(freshFiles(), 2, numbered(0, 2));
  const circular = { self: {} };
  circular.self = circular;
  expect(() => store.add([...numbered(2, 3), circular])).toThrow('An example cannot be stored');
  expect(store.list()).toEqual(numbered(0, 2));
});

test('the same data at the next start is not stored twice, and other data is', async () => {
  const files = freshFiles();
  for (const data of [numbered(0, 3), numbered(0, 3), [], numbered(0, 3), numbered(3, 5)]) {
    const store = await ExampleStore.open(files, 100);
    await store.stage(data);
    store.addStaged();
    await store.save();
  }
  expect(await readAll(files)).toEqual(numbered(0, 5));
});

async function flipBit(files) {
  const bytes = (await files.get('1')).slice();
  bytes[bytes.length - 9] ^= 1;
  await files.put('1', bytes, true);
}

test.each([
  ['a flipped bit', flipBit, 'site/examples/1 is damaged'],
  ['a lost file', (files) => files.delete('1'), 'site/examples/1 is missing'],
  ['a newer format', (files) => writeTree(files, '1', { format: 2 }), 'site/examples/1 has format 2'],
])('%s is an error that names the file, until the examples are deleted', async (_, damage, message) => {
  const files = freshFiles();
  await saved(files, 200, numbered(0, 150));
  await damage(files);
  await files.put('2.left-by-a-crash', Uint8Array.of(1), true);
  const before = await files.list();
  await expect(ExampleStore.open(files, 1)).rejects.toThrow(message);
  expect(await files.list()).toEqual(before);
  await deleteStoredExamples(files);
  expect(await files.list()).toEqual([]);
});

const settings = { state: '', plugins: [] };
const resolved = await resolveJob({ model: 'linear', data: { testFraction: 0.3 } });
const instanceFor = (source) =>
  instantiateMethod(resolved, getJobAdapter(resolved.job).estimateSchema(resolved.job, source.data()));

/** With each example's number as its label, the rows say which examples they are. */
const selfLabelled = (from, to) => numbered(from, to).map(({ x }) => ({ x, label: x + 0.5 }));
const numbersIn = (rows) => rows.labels.map((label) => Number(label) - 0.5);

test('no example crosses between training and test rows, as old ones go and through restarts', async () => {
  const files = freshFiles();
  const sides = { train: new Set(), test: new Set() };
  for (const restart of range(4)) {
    const store = await saved(files, 50, selfLabelled(60 * restart, 60 * restart + 39));
    const source = storedSource(store, settings, resolved.job, 'a', (_, reason) => expect.fail(reason));
    const instance = instanceFor(source);
    for (const round of range(3)) {
      const first = 60 * restart + 39 + 7 * round;
      store.add(selfLabelled(first, first + 7));
      const data = source.data(instance);
      expect(data.train.labels.length + data.test.labels.length).toBe(Math.min(50, first + 7));
      for (const side of ['train', 'test']) for (const number of numbersIn(data[side])) sides[side].add(number);
    }
    await store.save();
  }
  expect([...sides.test].filter((number) => sides.train.has(number))).toEqual([]);
  expect(sides.train.size + sides.test.size).toBe(240);
  expect(sides.test.size / 240).toBeCloseTo(0.3, 0.8);
});

test('a bad stored example is left out, also when it is the oldest', async () => {
  const store = await saved(freshFiles(), 50, [{ x: 'heavy', label: 0.5 }, ...selfLabelled(1, 20)]);
  const rejected = [];
  const { train, test } = storedSource(store, settings, resolved.job, 'a', (...args) => rejected.push(args)).data();
  expect(rejected).toEqual([[0, 'Example 1, column "x": "heavy" is not a number.']]);
  expect(train.labels.length + test.labels.length).toBe(19);
});

test('without a store, an example that was left out does not fail the next join, or move the others', () => {
  const examples = selfLabelled(0, 20);
  const rejected = new Set();
  const join = () => appendableSource(examples, settings, resolved.job, 'a', (row) => rejected.add(row), rejected);
  const first = join();
  const instance = instanceFor(first);
  examples.push({ x: 'heavy', label: 0.5 }, ...selfLabelled(21, 40));
  const before = numbersIn(first.data(instance).test);
  expect([...rejected]).toEqual([20]);
  expect(numbersIn(join().data(instance).test)).toEqual(before);
});
