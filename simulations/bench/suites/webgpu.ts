import { Engine } from '../../../kernels/engine.js';
import { isSoftware, type WebGpuBackend, webgpuBackend } from '../../../kernels/webgpu/backend.js';
import { napUntil } from '../../../kernels/webgpu/node/nap.js';
import { CoveyError, inputError, messageOf } from '../../../shared/errors.js';
import { readMapped } from '../../../shared/node/mapped.js';
import type { Measurement } from '../report.js';
import { ourSide, race, type Side, type Workload, workloads } from '../steps.js';
import { jaxPeer } from '../webgpu/jax.js';
import { loadDawn } from '../webgpu/packages.js';
import type { Peer, Row } from '../webgpu/peer.js';
import { squareProduct } from '../webgpu/product.js';
import { tfjsPeer } from '../webgpu/tfjs.js';

const ROWS: Record<Row, () => Workload> = { ...workloads, matmul: () => squareProduct(1024) };

/** Steps in a block. A block ends by reading the weights, so it must be long enough for that to count for little. */
const STEPS = {
  software: { mlp: 30, lenet: 6, gpt: 2, matmul: 2 },
  hardware: { mlp: 300, lenet: 200, gpt: 30, matmul: 200 },
};
const BLOCKS = 5;

/** Puts Dawn where a browser has WebGPU, so that the peers are given the same adapter as Covey. */
async function openAdapter(): Promise<GPUAdapter> {
  const { create, globals } = await loadDawn();
  const gpu = create([]);
  Object.assign(globalThis, globals);
  Object.defineProperty(globalThis, 'navigator', { value: { gpu, userAgent: 'Node.js' }, configurable: true });
  const adapter = await gpu.requestAdapter({ powerPreference: 'high-performance' });
  if (!adapter) throw inputError('WebGPU found no adapter. Install a Vulkan, Metal or Direct3D 12 driver.');
  return adapter;
}

function countWarmStep(engine: Engine, { counters }: WebGpuBackend, workload: Workload): Promise<string> {
  return engine.scope(async (compute) => {
    const { step } = await workload.start(compute);
    await step();
    const before = { ...counters };
    await step();
    const since = (name: keyof typeof counters) => counters[name] - before[name];
    return `dispatches ${since('dispatches')}, read-backs ${since('readBacks')}, allocations ${since('allocations')}`;
  });
}

/** Sorts the peers by whether they get through a step. */
async function tryPeers(peers: readonly Peer[], row: Row, workload: Workload) {
  const able: { name: string; side: Side }[] = [];
  const excuses: string[] = [];
  for (const { name, side: sideOf } of peers) {
    try {
      const side = sideOf(row, workload);
      await side(1);
      able.push({ name, side });
    } catch (error) {
      excuses.push(`${name} cannot run this (${messageOf(error).split('\n')[0]})`);
    }
  }
  if (able.length === 0) throw new CoveyError('failed', `${row}: ${excuses.join('; ')}`);
  return { able, excuses };
}

/** Training steps and a matrix product, beside the faster of jax-js and TensorFlow.js on the same adapter. */
export default async function* benchWebGpu(): AsyncGenerator<Measurement> {
  const adapter = await openAdapter();
  const kind = isSoftware(adapter) ? 'software' : 'hardware';
  if (kind === 'software')
    process.stderr.write('The adapter is software that runs on the CPU. These times say nothing about a real GPU.\n');
  const peers = [await jaxPeer(), await tfjsPeer()];
  const backend = await webgpuBackend(adapter, readMapped, { waitIdly: napUntil });
  const engine = new Engine(backend);
  // A peer is spared Dawn's polling as Covey is, and as it would be in a browser.
  const spared = (side: Side): Side => (kind === 'software' ? (steps) => napUntil(side(steps)) : side);
  try {
    for (const row of Object.keys(ROWS) as Row[]) {
      const workload = ROWS[row]();
      const { able, excuses } = await tryPeers(peers, row, workload);
      const sides = [ourSide((work) => engine.scope(work), workload), ...able.map(({ side }) => spared(side))];
      const [ours, ...times] = await race(row, workload.weights, sides, { steps: STEPS[kind][row], blocks: BLOCKS });
      const theirs = Math.min(...times);
      const each = able.map(({ name }, i) => `${name} ${Number(times[i].toPrecision(3))} ms`);
      const note = [...each, ...excuses, `Covey's step: ${await countWarmStep(engine, backend, workload)}`].join('; ');
      yield { row, ours, theirs, us: engine.info.device, peer: able[times.indexOf(theirs)].name, note };
    }
  } finally {
    await engine.close();
  }
}
