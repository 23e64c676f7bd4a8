// What lies around the kernels: errors, memory, submissions and the bounds trap.

import { describe, expect, onTestFinished, test } from 'vitest';
import { randomFrozenTensor, readRandomFile } from '../../kernels/conformance/random-tensors.js';
import { Engine } from '../../kernels/engine.js';
import { symbolic } from '../../kernels/graph/shape.js';
import { traceStep } from '../../kernels/graph/trace.js';
import { createWebGpuBackend } from '../../kernels/webgpu/backend.js';
import { addBoundsTrap } from '../../kernels/webgpu/bounds-trap.js';
import { CommandQueue, MAX_READ_BYTES, MAX_SUBMISSION_WORK } from '../../kernels/webgpu/command-queue.js';
import { GpuContext } from '../../kernels/webgpu/gpu-context.js';
import { estimateWork } from '../../kernels/webgpu/kernel-work.js';
import { pollWithSleep } from '../../kernels/webgpu/node/poll-sleep.js';
import { range } from '../../shared/math.js';
import { float32, int32 } from '../../shared/tensor/tensor.js';
import { hasWebGpu } from '../support/engines.js';
import { limitMemory, requestPatchedAdapter, rewriteShaders } from '../support/faulty-adapter.js';
import { randomTensor } from '../support/tensors.js';

const MIB = 2 ** 20;
const vector = { x: { dtype: 'float32', shape: [symbolic('n')] } };

async function open(patch = () => {}, options = {}) {
  let device: GPUDevice;
  const adapter = await requestPatchedAdapter((requested) => {
    device = requested;
    patch(requested);
  });
  const backend = await createWebGpuBackend(adapter, readRandomFile, { waitIdly: pollWithSleep, ...options });
  onTestFinished(() => backend.close());
  return { backend, engine: new Engine(backend), device };
}

/** A task that multiplies `length` ones by `factor`. Each factor makes a program of its own. */
const scaleOnes = (engine, length, factor = 2) =>
  engine.scope(async (compute) => {
    const step = (await compute.load({})).step(vector, ({ x }) => ({ y: x.mul(factor) }));
    return (await step({ x: float32(new Float32Array(length).fill(1)) })).y.data.at(-1);
  });

/** A step that has no outputs, and whose result depends on the order of its inputs. */
const decay = traceStep({ w: { dtype: 'float32', shape: [3] } }, { x: float32([0, 0, 0]) }, ({ x }, trace) =>
  trace.assign('w', trace.variable('w').mul(0.7).add(x)),
);
const PROGRAM = 0;

describe.runIf(hasWebGpu)('an error', () => {
  test('of memory fails its task, frees what was allocated, and spares the next task', async () => {
    const { backend, engine } = await open(limitMemory(4 * MIB));
    await expect(scaleOnes(engine, 2 * MIB)).rejects.toThrow(/^The GPU is out of memory.*smaller batch/);
    await expect(engine.scope((compute) => compute.load({ w: float32(new Float32Array(2 * MIB)) }))).rejects.toThrow(
      'out of memory',
    );
    expect(backend.memory.liveBytes).toBeLessThan(4 * MIB);
    expect(await scaleOnes(engine, 5)).toBe(2);
  });

  test('of the compiler is not kept', async () => {
    let isBroken = true;
    const { engine } = await open(rewriteShaders((code) => (isBroken ? `${code} nonsense` : code)));
    await expect(scaleOnes(engine, 5)).rejects.toThrow(/^A kernel did not compile.*nonsense/s);
    isBroken = false;
    expect(await scaleOnes(engine, 5)).toBe(2);
  });

  test('in a submission fails every store with a step in it, and no other', async () => {
    const { backend, device } = await open();
    await backend.compile(PROGRAM, decay);
    for (const store of [1, 2, 3]) await backend.write(store, { w: float32([0, 0, 0]) });
    const step = (store) => backend.run(PROGRAM, store, { x: float32([1, 2, 3]) });
    await step(3);
    await backend.read(3, ['w']);

    const createCommandEncoder = device.createCommandEncoder.bind(device);
    device.createCommandEncoder = () => {
      device.createCommandEncoder = createCommandEncoder;
      const encoder = createCommandEncoder();
      encoder.popDebugGroup();
      return encoder;
    };
    await step(1);
    await step(2);

    await expect(backend.read(1, ['w'])).rejects.toThrow(/^WebGPU failed.*debug group/is);
    await expect(backend.read(2, ['w'])).rejects.toThrow('WebGPU failed');
    await expect(step(1)).rejects.toThrow('WebGPU failed');
    expect(await backend.read(3, ['w'])).toEqual({ w: float32([1, 2, 3]) });
    expect(await backend.isLost()).toBe(false);
  });

  test('says when the device is lost', async () => {
    const { backend, engine, device } = await open();
    await scaleOnes(engine, 5);
    device.destroy();
    await expect(scaleOnes(engine, 5)).rejects.toThrow('WebGPU failed');
    expect(await backend.isLost()).toBe(true);
    await expect(scaleOnes(engine, 5)).rejects.toMatchObject({ code: 'lost' });
  });
});

describe.runIf(hasWebGpu)('memory', () => {
  test('for reading back is bounded, however much is read', async () => {
    const { backend } = await open();
    const count = (length, from) => int32(new Int32Array(length).map((_, i) => from + i));
    const tensors = { a: count(3 * MIB + 1, 0), b: count(3, -9), c: count(3 * MIB, 7), d: count(3 * MIB, 1) };
    await backend.write(1, tensors);
    const { liveBytes } = backend.memory;
    expect(await backend.read(1, Object.keys(tensors))).toEqual(tensors);
    expect(backend.memory.peakBytes - liveBytes).toBe(MAX_READ_BYTES);
  });

  test("that earlier tasks' activations and frozen weights hold is freed when it runs out", async () => {
    const { engine } = await open(limitMemory(4 * MIB));
    const lookUp = (model) =>
      engine.scope(async (compute) => {
        const workspace = await compute.load({ table: randomFrozenTensor(model, { shape: [300, 1024] }) });
        return workspace.step({}, (_, trace) => ({ row: trace.variable('table').slice(0, 7, 8) }))({});
      });
    const first = await lookUp('first');
    expect(await lookUp('second')).not.toEqual(first);
    expect(await scaleOnes(engine, MIB / 8)).toBe(2);
    await engine.scope((compute) => compute.load({ w: float32(new Float32Array(0.3 * MIB)) }));
    expect(await lookUp('first')).toEqual(first);
  });

  test('for activations is shared by all programs', async () => {
    const { backend, engine } = await open();
    await scaleOnes(engine, MIB / 4);
    const forOne = backend.memory.peakBytes;
    for (const factor of [3, 4, 5]) expect(await scaleOnes(engine, MIB / 4, factor)).toBe(factor);
    expect(backend.memory.peakBytes - forOne).toBeLessThan(1024);
  });

  test('for activations is kept while tasks alternate, and freed once they no longer need it', async () => {
    const { backend, engine } = await open();
    await scaleOnes(engine, 5);
    await scaleOnes(engine, MIB / 4);
    await scaleOnes(engine, 5);
    const { allocations } = backend.counters;
    await scaleOnes(engine, MIB / 4);
    expect(backend.counters.allocations).toBe(allocations);

    const { liveBytes } = backend.memory;
    for (const _ of range(3)) await scaleOnes(engine, 5);
    expect(liveBytes - backend.memory.liveBytes).toBeGreaterThan(1.99 * MIB);
  });
});

describe.runIf(hasWebGpu)('a submission', () => {
  test('holds the steps of several clients, which get the bits that each would alone', async () => {
    const { backend } = await open();
    await backend.compile(PROGRAM, decay);
    const input = (client, step) => ({ x: randomTensor([3], client, step) });
    const clients = [1, 2, 3, 4];
    const alone = [];
    for (const client of clients) {
      await backend.write(client, { w: randomTensor([3], client) });
      for (const step of range(5)) {
        await backend.run(PROGRAM, client, input(client, step));
        alone[client - 1] = await backend.read(client, ['w']);
      }
    }

    const { submissions } = backend.counters;
    for (const client of clients) await backend.write(client, { w: randomTensor([3], client) });
    for (const step of range(5)) for (const client of clients) await backend.run(PROGRAM, client, input(client, step));
    const together = await backend.readMany(clients.map((store) => ({ store, names: ['w'] })));

    expect(together).toEqual(alone);
    expect(backend.counters.submissions - submissions).toBe(1);
  });

  test('keeps inputs in order when they outgrow its room for them', async () => {
    const { engine } = await open();
    const length = 200_000;
    const { w } = await engine.scope(async (compute) => {
      const workspace = await compute.load({ w: float32(new Float32Array(length)) });
      const step = workspace.step({ x: float32(new Float32Array(length)) }, ({ x }, trace) =>
        trace.assign('w', trace.variable('w').mul(10).add(x)),
      );
      for (const digit of [1, 2, 3, 4, 5, 6, 7]) await step({ x: float32(new Float32Array(length).fill(digit)) });
      return workspace.read();
    });
    expect(new Set(w.data)).toEqual(new Set([1234567]));
  });

  test('ends before its work would trouble a watchdog', async () => {
    const device = await (await requestPatchedAdapter(() => {})).requestDevice();
    onTestFinished(() => device.destroy());
    const gpu = new GpuContext(device);
    const queue = await CommandQueue.create(gpu);
    const pipeline = await gpu.getPipeline('@compute @workgroup_size(1) fn main() {}', []);
    const bindGroup = device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries: [] });
    for (const fraction of [0.4, 0.4, 0.4, 3, 0.1])
      queue.dispatch({ pipeline, bindGroup, workgroups: 1, work: fraction * MAX_SUBMISSION_WORK });
    await queue.finish();
    expect(gpu.counters.submissions).toBe(4);
  });
});

test("a product's work is its multiply-adds", () => {
  const inputs = { a: { dtype: 'float32', shape: [7, symbolic('n')] }, b: { dtype: 'float32', shape: [7, 3] } };
  const graph = traceStep({}, inputs, ({ a, b }) => ({ product: a.matmul(b, { transposeA: true }) }));
  expect(estimateWork(graph, graph.outputs.product, { n: 5 })).toBe(5 * 7 * 3);
});

describe.runIf(hasWebGpu)('the bounds trap', () => {
  const offByOne = {
    read: [/return (in1)\[checkIndex\(u32\(i\)/, 'return $1[checkIndex(u32(i + 1u)', 'in1[5]'],
    write: [/out0\[checkIndex\(u32\(i\)/, 'out0[checkIndex(u32(i + 1u)', 'out0[5]'],
  };

  test.each(Object.keys(offByOne))(
    'catches a %s one past the end, in a buffer that has room to spare',
    async (kind) => {
      const [right, wrong, access] = offByOne[kind];
      const breakOnce = rewriteShaders((code) => (code.includes('3.0') ? code.replace(right, wrong) : code));
      const { engine } = await open(breakOnce, { trapBounds: true });
      expect(await scaleOnes(engine, 16)).toBe(2);
      await expect(scaleOnes(engine, 5, 3)).rejects.toThrow(`went out of bounds, at ${access}.`);
      expect(await scaleOnes(engine, 5)).toBe(2);
    },
  );
});

test('the bounds trap knows the length of each kind of array, within its scope', () => {
  const { source, arrays } = addBoundsTrap(
    `var<workgroup> slab: array<vec4<f32>, 8>;
fn first(j: u32) -> f32 { var sums = array(max(1.0, 2.0), 3.0, 4.0); return sums[j]; }
fn second(j: u32, sums: vec4f) -> f32 { var rows = array<u32, 5>(); return sums[j] + slab[rows[j]].x; }
@compute @workgroup_size(1) fn main() {}`,
    0,
  );
  expect(arrays).toEqual(['sums', 'slab', 'rows']);
  expect(source).toContain('return sums[checkIndex(u32(j), u32(3), 1u)];');
  expect(source).toContain('sums[j] + slab[checkIndex(u32(rows[checkIndex(u32(j), u32(5), 3u)]), u32(8), 2u)].x');
});

test.runIf(hasWebGpu)('each kernel can be timed', async ({ skip }) => {
  const { backend, engine } = await open(undefined, { timeKernels: true });
  skip(!backend.kernelTimes, 'the adapter has no timestamp queries');
  await scaleOnes(engine, 5);
  await scaleOnes(engine, 5);
  expect([...backend.kernelTimes]).toEqual([['binary mul [5] []', { dispatches: 2, ms: expect.any(Number) }]]);
});
