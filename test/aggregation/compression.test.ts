import fc from 'fast-check';
import { expect, test } from 'vitest';
import { createCodec } from '../../federation/aggregation/compression-codecs.js';
import { ReplyPipeline } from '../../federation/aggregation/reply-pipeline.js';
import { tensors } from '../../federation/fields.js';
import { resolveJob } from '../../jobs/resolve.js';
import { range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { fromFloat16, toFloat16 } from '../../shared/tensor/float16.js';
import { float32, int32 } from '../../shared/tensor/tensor.js';
import { decodeTree, encodeTree } from '../../shared/tensor/tree-codec.js';
import { add, norm, scale, subtract, zerosLike } from '../../shared/tensor/weights.js';
import { runMethod } from '../support/methods.js';

const seeded = { seed: 1, numRuns: 100 };
const vectors = fc.float32Array({ minLength: 1, maxLength: 3000, min: -1e6, max: 1e6, noNaN: true, size: 'max' });

test('every finite half comes back as itself, and values between go to the nearest', () => {
  const changed = range(2 ** 16).filter(
    (bits) => Number.isFinite(fromFloat16(bits)) && toFloat16(fromFloat16(bits)) !== bits,
  );
  expect(changed).toEqual([]);
  expect([0.1, 1 / 3, -2, 1e-7, 0.99999].map(toFloat16)).toEqual([0x2e66, 0x3555, 0xc000, 0x0002, 0x3c00]);
});

test.each([
  ['fp16', 2 ** -11],
  ['int8', 0.5 / 127],
])('%s is off by at most %d of the largest value', (name, bound) => {
  const codec = createCodec({ name });
  const close = (vector) => {
    const back = codec.unpack(codec.pack(vector), vector.length);
    const largest = Math.max(...vector.map(Math.abs));
    return vector.every((value, i) => Math.abs(back[i] - value) <= 1.001 * bound * largest + 1e-44);
  };
  fc.assert(fc.property(vectors, close), { ...seeded, numRuns: 30 });
});

test('top-k keeps the largest, as many as it may among ties, and across long gaps', () => {
  const keptOf = (vector, share) => {
    const codec = createCodec({ name: 'top-k', share });
    return [...codec.unpack(codec.pack(vector), vector.length).entries()].filter(([, value]) => value !== 0);
  };
  expect(keptOf(Float32Array.of(1, -4, 2, 2, 2, 0), 0.5)).toEqual([
    [1, -4],
    [2, 2],
    [3, 2],
  ]);
  expect(keptOf(new Float32Array(8), 0.5)).toEqual([]);
  expect(keptOf(new Float32Array(200_000).with(3, 1).with(199_999, -2), 1e-5)).toEqual([
    [3, 1],
    [199_999, -2],
  ]);
});

test('top-k fits its stated size at any share, and what it keeps is within a seventh', () => {
  const holds = (vector, share) => {
    const codec = createCodec({ name: 'top-k', share });
    const back = codec.unpack(codec.pack(vector), vector.length);
    const largest = Math.max(...vector.map(Math.abs));
    const wanted = vector.filter((value) => Math.abs(value) > largest / 4095);
    expect(back.filter(Boolean).length).toBeGreaterThanOrEqual(
      Math.min(wanted.length, Math.ceil(share * vector.length)),
    );
    expect(back.filter(Boolean).length).toBeLessThanOrEqual(Math.ceil(share * vector.length));
    expect(back.every((value, i) => value === 0 || Math.abs(value / vector[i] - 1) < 0.145)).toBe(true);
  };
  const evenlySpaced = fc
    .integer({ min: 1, max: 40 })
    .map((gap) => new Float32Array(320).map((_, i) => Number((i + 1) % gap === 0)));
  const normal = fc
    .nat()
    .map((seed) => new SeededRandom(seed))
    .map((draws) => new Float32Array(300).map(() => draws.normal()));
  fc.assert(
    fc.property(fc.oneof(evenlySpaced, normal), fc.constantFrom(0.01, 1 / 32, 0.125, 0.3, 0.5, 1), holds),
    seeded,
  );
});

const random = new SeededRandom('update');
const update = {
  weight: {
    ...float32(
      range(20_000).map(() => random.normal()),
      [100, 200],
    ),
    role: 'trainable',
  },
  running_var: { ...float32([0.123456]), role: 'statistic' },
  steps: { ...int32([7]), role: 'counter' },
};
const reply = { values: { delta: update }, weight: 3 };
const routeOf = async (compression) =>
  new ReplyPipeline((await resolveJob({ compression })).job, { name: 'train', reply: { delta: tensors(update) } });

test.each([
  ['fp16', 1.9],
  ['int8', 3.8],
  ['top-k', 10],
])('%s makes a reply %d times smaller, and leaves statistics and counters exact', async (name, factor) => {
  const route = await routeOf(name);
  const plain = await routeOf('none');
  const { bytes } = route.send(reply, {});
  expect(plain.send(reply, {}).bytes.length / bytes.length).toBeGreaterThan(factor);
  expect(route.receive(bytes)).toMatchObject({
    weight: 3,
    values: { delta: { running_var: update.running_var, steps: update.steps } },
  });
});

test('with error feedback, all that was left out is sent in the end', async () => {
  const gapAfter = async (feedback) => {
    const route = await routeOf({ name: 'top-k', share: 0.25, feedback });
    let received = zerosLike(update);
    let sent = {};
    for (let round = 0; round < 5; round++) {
      const { residuals } = sent;
      sent = route.send(round ? { ...reply, values: { delta: scale(update, 0) } } : reply, { residuals });
      received = add(received, route.receive(sent.bytes).values.delta);
    }
    return norm(subtract(received, update)) / norm(update);
  };
  expect(await gapAfter(true)).toBeLessThan(5e-3);
  expect(await gapAfter(false)).toBeGreaterThan(0.4);
});

test.each(['fp16', 'int8', 'top-k'])(
  'whatever words a client sends as %s, the server has finite tensors or a refusal',
  async (name) => {
    const route = await routeOf(name);
    const honest = decodeTree(route.send(reply, {}).bytes);
    const { delta } = honest.values;
    let refused = 0;
    const withstands = (word, length, absent) => {
      const words = int32(delta.packed.words.data.with(0, word).subarray(0, length));
      const bytes = encodeTree({
        ...honest,
        values: { delta: { ...delta, absent, packed: { ...delta.packed, words } } },
      });
      try {
        return route.receive(bytes).values.delta.weight.data.every(Number.isFinite);
      } catch (error) {
        refused++;
        return error.code === 'payload';
      }
    };
    fc.assert(
      fc.property(fc.integer(), fc.constantFrom(1, Infinity), fc.constantFrom([], [], [0], [9], 'x'), withstands),
      seeded,
    );
    expect(refused).toBeGreaterThan(20);
  },
);

test("a client's residual goes from round to round beside the method's own state", async () => {
  const run = async (compression) => runMethod('scaffold', { rounds: 4, compression });
  const [exact, ...lossy] = [await run('none'), await run('int8'), await run({ name: 'int8', feedback: false })];
  const [withFeedback, without] = lossy.map(({ model }) => norm(subtract(model, exact.model)));
  expect(withFeedback).toBeLessThan(without);
  expect(norm(subtract(lossy[0].kept[0], exact.kept[0])) / norm(exact.kept[0])).toBeLessThan(0.05);
});
