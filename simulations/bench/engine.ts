import { spawn } from 'node:child_process';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { batchInputs } from '../../datasets/batches.js';
import { Engine } from '../../kernels/engine.js';
import { crossEntropy } from '../../kernels/graph/functions.js';
import { openCpu } from '../../kernels/node/backends.js';
import { initialWeights, Pass } from '../../models/layer.js';
import { createOptimizer } from '../../models/optimizers.js';
import { buildModel } from '../../models/zoo.js';
import { CoveyError } from '../../shared/errors.js';
import { packagePath } from '../../shared/node/files.js';
import { SeededRandom } from '../../shared/random.js';
import { median, range } from '../../shared/records.js';
import { decodeSafetensors, encodeSafetensors } from '../../shared/safetensors.js';
import { countOf, float32, int32, type Tensors } from '../../shared/tensor.js';
import { norm, subtract } from '../../shared/weights.js';
import type { Measurement } from './main.js';
import { torchPython } from './python.js';

const mlp = { model: 'mlp', kind: 'table', shape: [784], batch: 32, steps: 200 } as const;
const lenet = { model: 'lenet', kind: 'image', shape: [1, 28, 28], batch: 64, steps: 40 } as const;
const workloads = {
  mlp: { ...mlp, momentum: 0 },
  lenet: { ...lenet, momentum: 0 },
  'mlp-momentum': { ...mlp, momentum: 0.9 },
  'lenet-momentum': { ...lenet, momentum: 0.9 },
};

const LR = 0.01;
const BLOCKS = 21;
/** Rounding flips the odd ReLU, so the two sides drift apart; they are compared after a few steps. */
const CHECK = { steps: 3, tolerance: 1e-3 };

/**
 * Training steps beside PyTorch eager, one thread each. The sides take turns, a block of steps at a time, so that both
 * meet the same noise. A block is timed whole, garbage collection included, and the median block counts.
 */
export async function* benchEngine(): AsyncGenerator<Measurement> {
  const peer = spawn(torchPython(), [packagePath('simulations', 'bench', 'peers', 'torch_steps.py')], {
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  const answers = createInterface({ input: peer.stdout })[Symbol.asyncIterator]();
  const engine = new Engine(await openCpu());
  const folder = await mkdtemp(join(tmpdir(), 'covey-bench-'));
  const [start, end] = [join(folder, 'start'), join(folder, 'end')];
  try {
    for (const [row, { model: name, kind, shape, batch, steps, momentum }] of Object.entries(workloads)) {
      const random = new SeededRandom(row);
      const model = buildModel({ name }, { kind, shape: [...shape], classes: range(10).map(String) });
      const weights = initialWeights(model.tensors, random);
      const x = float32(
        range(batch * countOf(shape)).map(() => random.uniform()),
        [batch, ...shape],
      );
      const y = int32(range(batch).map(() => random.below(10)));
      await writeFile(start, encodeSafetensors({ ...weights, x, y }));

      const ours = (count: number) =>
        engine.scope(async (compute) => {
          const optimizer = createOptimizer({ name: 'sgd', lr: LR, momentum }, model.tensors);
          const workspace = await compute.load({ ...weights, ...optimizer.state });
          const step = workspace.step(batchInputs({ shape }), (inputs, trace) =>
            optimizer.minimize(crossEntropy(model.forward(inputs.x, new Pass(trace)), inputs.y).mean()),
          );
          const started = performance.now();
          for (let i = 0; i < count; i++) await step({ x, y });
          return { ms: performance.now() - started, weights: await workspace.read(Object.keys(weights)) };
        });
      const theirs = async (count: number): Promise<{ ms: number; version: string; weights: Tensors }> => {
        peer.stdin.write(`${JSON.stringify({ model: name, start, end, lr: LR, momentum, steps: count })}\n`);
        const { done, value } = await answers.next();
        if (done) throw new CoveyError('failed', 'PyTorch stopped before it answered.');
        return { ...JSON.parse(value), weights: decodeSafetensors(await readFile(end)).tensors };
      };

      const [own, other] = [await ours(CHECK.steps), await theirs(CHECK.steps)];
      const gap = norm(subtract(own.weights, other.weights)) / norm(subtract(other.weights, weights));
      if (!(gap < CHECK.tolerance))
        throw new CoveyError('failed', `${row}: the two sides' updates differ by ${gap} of their size.`);

      const times = { ours: [] as number[], theirs: [] as number[] };
      for (let block = 0; block < BLOCKS; block++) {
        times.ours.push((await ours(steps)).ms / steps);
        times.theirs.push((await theirs(steps)).ms / steps);
      }
      yield {
        row,
        ourMs: median(times.ours),
        peerMs: median(times.theirs),
        us: engine.info.device,
        peer: `PyTorch ${other.version}`,
      };
    }
  } finally {
    peer.stdin.end();
    await engine.close();
    await rm(folder, { recursive: true });
  }
}
