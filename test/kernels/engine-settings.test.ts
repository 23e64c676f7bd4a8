import { expect, test } from 'vitest';
import { Engine } from '../../kernels/engine.js';
import { LARGE_MODEL_VALUES, parseMemory } from '../../kernels/engine-settings.js';
import { createReferenceBackend } from '../../kernels/reference/backend.js';
import { float32 } from '../../shared/tensor/tensor.js';

test.each([
  ['4GB', 4e9],
  ['1.5 gb', 1.5e9],
  ['4G', 4e9],
  ['512MiB', 2 ** 29],
  [3e9, 3e9],
])('a budget of %s is %d bytes', (size, bytes) => {
  expect(parseMemory(size)).toBe(bytes);
});

test.each(['4', 4, '4096000000', '-1GB', '4 parsecs', '0GB', '', Infinity])('a budget of "%s" is refused', (size) => {
  expect(() => parseMemory(size)).toThrow('such as 4GB');
});

/** The threads with which one graph is compiled, first beside few frozen weights and then beside many. */
async function listCompiledThreads(options) {
  const backend = createReferenceBackend();
  const compiled = [];
  const compile = (program, graph, threads) => backend.compile(program, graph).then(() => compiled.push(threads));
  const engine = new Engine({ ...backend, compile }, options);
  for (const values of [LARGE_MODEL_VALUES / 2, LARGE_MODEL_VALUES]) {
    await engine.scope(async (compute) => {
      const frozen = { dtype: 'float32', shape: [values], file: 'unread', offset: 0 };
      const workspace = await compute.load({ w: float32([1]), frozen });
      await workspace.step({}, (_, trace) => ({ y: trace.variable('w').exp() }))({});
    });
  }
  return compiled;
}

test("only a large model gets the default's threads, unless the user names a number", async () => {
  const defaults = { threads: 1, largeModelThreads: 8 };
  expect(await listCompiledThreads({ defaults })).toEqual([undefined, 8]);
  expect(await listCompiledThreads({ defaults, threads: 3 })).toEqual([undefined, 3]);
});

test("a run's stored budget replaces the machine's, and the user's replaces both", async () => {
  const settings = (memoryBytes) => ({ threads: 1, largeModelThreads: 1, memoryBytes });
  const getBudget = async (memory, stored) => {
    const engine = new Engine(createReferenceBackend(), { memory, defaults: settings(8e9) });
    await engine.configure({ defaults: stored });
    return engine.scope(async (compute) => compute.memoryBytes);
  };
  expect(await getBudget(undefined, undefined)).toBe(8e9);
  expect(await getBudget(undefined, settings(2e9))).toBe(2e9);
  expect(await getBudget('3GB', settings(2e9))).toBe(3e9);
});

test('a GPU is opened again for a run with another tuning or with f16, and not otherwise', async () => {
  const opened = [];
  const openGpu = async (_, { pinnedTuning: tuning = 'measured', f16 = false }) => {
    opened.push({ tuning, f16 });
    return { ...createReferenceBackend(), info: { name: 'webgpu', device: 'a stand-in', tuning, f16 } };
  };
  const engine = await Engine.open(openGpu, {});
  await engine.configure({});
  await engine.configure({ defaults: engine.settings });
  await engine.configure({ defaults: { ...engine.settings, tuning: 'stored' } });
  expect(engine.settings.tuning).toBe('stored');
  await engine.configure({ f16: true });
  expect(opened).toEqual([
    { tuning: 'measured', f16: false },
    { tuning: 'stored', f16: false },
    { tuning: 'measured', f16: true },
  ]);
});
