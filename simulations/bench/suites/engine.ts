import { Engine } from '../../../kernels/engine.js';
import { openCpu } from '../../../kernels/node/backends.js';
import type { Measurement } from '../report.js';
import { LR, ourSide, race, type Side, workloads } from '../steps.js';
import { torchPeer } from '../torch-peer.js';

const STEPS = { mlp: 200, lenet: 40, gpt: 12 };
const ROWS = [
  ['mlp', 0],
  ['lenet', 0],
  ['gpt', 0],
  ['mlp', 0.9],
  ['lenet', 0.9],
] as const;

/** Training steps beside PyTorch eager, one thread each. */
export default async function* benchEngine(): AsyncGenerator<Measurement> {
  const peer = await torchPeer('torch_steps.py');
  const engine = new Engine(await openCpu());
  try {
    for (const [model, momentum] of ROWS) {
      const row = momentum ? `${model}-momentum` : model;
      const workload = workloads[model](momentum);
      const { weights, x, y } = workload;
      const torch: Side = (steps) => peer.ask({ model, lr: LR, momentum, steps }, { ...weights, x, y });
      const sides = [ourSide((work) => engine.scope(work), workload), torch];
      const [ours, theirs] = await race(row, weights, sides, { steps: STEPS[model], blocks: 11 });
      yield { row, ours, theirs, us: engine.info.device, peer: peer.name };
    }
  } finally {
    await peer.close();
    await engine.close();
  }
}
