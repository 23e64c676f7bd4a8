// The self-test and the choice of kernel variants, on a device whose compiler is made to be wrong.

import { describe, expect, onTestFinished, test } from 'vitest';
import { symbolic } from '../../kernels/graph/shape.js';
import { createWebGpuBackend } from '../../kernels/webgpu/backend.js';
import { calibrate } from '../../kernels/webgpu/calibration.js';
import { OutOfMemoryError } from '../../kernels/webgpu/gpu-context.js';
import { measureTuning } from '../../kernels/webgpu/measure-tuning.js';
import { SelfTest } from '../../kernels/webgpu/self-test.js';
import { closeSession, openSession } from '../../kernels/webgpu/session.js';
import { tunings } from '../../kernels/webgpu/tuning.js';
import { hasWebGpu } from '../support/engines.js';
import { requestPatchedAdapter, rewriteShaders } from '../support/faulty-adapter.js';

const GRAPHICS_CARD = { vendor: 'A maker', description: 'driver 1' };

/** Variants that any adapter has, and whose shaders are quick to compile and easy to tell apart. */
const variant = (family, name, settings) => ({ family, name, settings });
const variants = [
  variant('matmul', 'tile64', {}),
  variant('matmul', 'pairs', { elementsPerThread: 2 }),
  variant('matmul', 'triples', { elementsPerThread: 3 }),
  variant('reduction', 'tree', {}),
];
const isShaderOf = { pairs: (code) => code.includes('group * 128u'), triples: (code) => code.includes('group * 192u') };
const cases = { halving: { inputs: { x: [symbolic('n')] }, body: ({ x }) => ({ half: x.mul(0.5) }) } };

/** The kernel writes nothing. */
const miscompute = (code) => code.replace(/fn main\(.*\{/, '$& if (true) { return; }');
const breakVariant =
  (name, damage = miscompute) =>
  (code) =>
    isShaderOf[name](code) ? damage(code) : code;

function createCache() {
  const entries = new Map();
  return { entries, get: async (key) => entries.get(key), put: async (key, text) => void entries.set(key, text) };
}

/** Calibrates a new device. Its milliseconds are `times`, by elements to a thread. */
async function calibrateDevice({
  rewrite = (code) => code,
  times = { 1: 10, 2: 8, 3: 5 },
  info = GRAPHICS_CARD,
  testCases = cases,
  ...options
} = {}) {
  const work = { compiled: 0, measured: 0 };
  let device: GPUDevice;
  const adapter = await requestPatchedAdapter(
    rewriteShaders((code) => {
      work.compiled++;
      return rewrite(code, device);
    }),
    info,
  );
  const session = await openSession(adapter, [], {});
  device = session.gpu.device;
  onTestFinished(() => closeSession(session));
  const measure = async ({ elementsPerThread }) => {
    work.measured++;
    if (times[elementsPerThread] instanceof Error) throw times[elementsPerThread];
    return times[elementsPerThread];
  };
  const selfTest = new SelfTest(session, testCases);
  return {
    ...(await calibrate(session, adapter, { cache: createCache(), variants, selfTest, measure, ...options })),
    work,
  };
}

describe.runIf(hasWebGpu)('a new device', () => {
  test('gets its fastest variant', async () => {
    const { name, tuning, times } = await calibrateDevice();
    expect(name).toBe('triples+tree');
    expect(tuning.elementsPerThread).toBe(3);
    expect(times).toEqual({ tile64: 10, pairs: 8, triples: 5 });
  });

  test('keeps the portable variant if no other is clearly faster', async () => {
    expect((await calibrateDevice({ times: { 1: 10, 2: 9.8, 3: 11 } })).name).toBe('tile64+tree');
  });

  test.each([
    ['gives wrong answers', miscompute, /^in the case "halving", "half" has \S+ at index 0, not /],
    ['does not compile', (code) => `${code} nonsense`, /did not compile/],
  ])('does not use a variant that %s', async (_, damage, fault) => {
    const { name, faults } = await calibrateDevice({ rewrite: breakVariant('triples', damage) });
    expect(name).toBe('pairs+tree');
    expect(faults).toEqual({ triples: expect.stringMatching(fault) });
  });

  test('does not run a variant again that lost the device', async () => {
    const cache = createCache();
    const rewrite = (code, device) => {
      if (isShaderOf.triples(code)) device.destroy();
      return code;
    };
    await expect(calibrateDevice({ cache, rewrite })).rejects.toMatchObject({ code: 'lost' });
    expect((await calibrateDevice({ cache, rewrite })).name).toBe('pairs+tree');
  });

  test('leaves a variant out after its test has twice not ended', async () => {
    const cache = createCache();
    const crashInTriples = async () => {
      let left: Map<string, string>;
      const rewrite = (code) => {
        if (isShaderOf.triples(code)) left ??= new Map(cache.entries);
        return code;
      };
      await calibrateDevice({ cache, rewrite });
      cache.entries.clear();
      for (const [key, text] of left) cache.entries.set(key, text);
    };
    await crashInTriples();
    await crashInTriples();
    const { name, faults } = await calibrateDevice({ cache });
    expect(name).toBe('pairs+tree');
    expect(faults).toEqual({ triples: 'its test crashed or hung' });
  });

  test('leaves out a variant that fails while it is timed', async () => {
    const { name, faults } = await calibrateDevice({ times: { 1: 10, 2: 8, 3: new Error('it broke') } });
    expect(name).toBe('pairs+tree');
    expect(faults).toEqual({ triples: 'while it was timed, it broke' });
  });

  test('does not hold a full GPU against a variant', async () => {
    const cache = createCache();
    const times = { 1: 10, 2: 8, 3: new OutOfMemoryError(1) };
    await expect(calibrateDevice({ cache, times })).rejects.toThrow('out of memory');
    expect((await calibrateDevice({ cache })).name).toBe('triples+tree');
  });

  test('is refused if the portable kernels are wrong, and tested again the next time', async () => {
    const cache = createCache();
    await expect(calibrateDevice({ cache, rewrite: miscompute })).rejects.toThrow(
      /^A maker, driver 1 failed Covey's self-test: in the case "halving".*use the cpu back end/,
    );
    expect((await calibrateDevice({ cache })).name).toBe('triples+tree');
  });
});

describe.runIf(hasWebGpu)('a known device', () => {
  const slowTriples = { 1: 10, 2: 8, 3: 50 };

  async function fillCache(options) {
    const cache = createCache();
    await calibrateDevice({ cache, ...options });
    return cache;
  }

  test('is neither tested nor measured again, and still reports its faults', async () => {
    const cache = await fillCache({ rewrite: breakVariant('pairs') });
    const { name, faults, work } = await calibrateDevice({ cache, times: slowTriples });
    expect(name).toBe('triples+tree');
    expect(Object.keys(faults)).toEqual(['pairs']);
    expect(work).toEqual({ compiled: 0, measured: 0 });
  });

  test.each([
    ['a new driver', { info: { ...GRAPHICS_CARD, description: 'driver 2' } }],
    ['new kernels', { testCases: { thirds: { ...cases.halving, body: ({ x }) => ({ third: x.div(3) }) } } }],
    ['a request to', { retest: true }],
  ])('is tested again after %s', async (_, change) => {
    const cache = await fillCache();
    expect((await calibrateDevice({ cache, rewrite: breakVariant('triples'), ...change })).name).toBe('pairs+tree');
  });

  test.each(['', '[]', '{"name":"triples+tree"}'])('is measured again if its entries are %j', async (text) => {
    const cache = await fillCache();
    for (const key of cache.entries.keys()) cache.entries.set(key, text);
    expect((await calibrateDevice({ cache, times: slowTriples })).name).toBe('pairs+tree');
  });
});

describe.runIf(hasWebGpu)('a pinned tuning', () => {
  test('is used without measuring', async () => {
    const { name, work } = await calibrateDevice({ pinnedTuning: 'pairs+tree' });
    expect(name).toBe('pairs+tree');
    expect(work.measured).toBe(0);
  });

  test.each(['pairs+tree', 'pairs', 'tree+pairs', 'software', { tile: 1 }])(
    'is replaced if the device lacks %j, or fails on it',
    async (pinnedTuning) => {
      expect((await calibrateDevice({ pinnedTuning, rewrite: breakVariant('pairs') })).name).toBe('triples+tree');
    },
  );
});

test.runIf(hasWebGpu)('a back end does not open on an adapter that fails the self-test', async () => {
  const adapter = await requestPatchedAdapter(rewriteShaders(miscompute));
  await expect(createWebGpuBackend(adapter, undefined, { cache: createCache() })).rejects.toThrow(
    "failed Covey's self-test",
  );
});

test.runIf(hasWebGpu)('measuring leaves no buffer behind', async () => {
  const session = await openSession(await requestPatchedAdapter(() => {}), [], {});
  onTestFinished(() => closeSession(session));
  const { liveBytes } = session.gpu.memory;
  const workload = { variables: { x: [2 ** 16] }, body: (trace) => trace.assign('x', trace.variable('x').neg()) };
  expect(await measureTuning(session, tunings.software, workload)).toBeGreaterThan(0);
  expect(session.gpu.memory.liveBytes).toBe(liveBytes);
});
