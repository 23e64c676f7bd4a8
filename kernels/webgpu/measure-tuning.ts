import { memoize } from '../../shared/memoize.js';
import { mapValues } from '../../shared/objects.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { countElements, float32 } from '../../shared/tensor/tensor.js';
import { readRandomFile } from '../conformance/random-tensors.js';
import { type Trace, traceStep } from '../graph/trace.js';
import type { GpuSession } from './session.js';
import { createSessionBackend } from './session-backend.js';
import type { KernelFamily, KernelTuning } from './tuning.js';

/** A step that reads and assigns variables of these shapes, so that nothing crosses to the host while it is timed. */
export interface TuningWorkload {
  readonly variables: Readonly<Record<string, readonly number[]>>;
  body(trace: Trace): void;
}

const assignProduct = (trace: Trace) =>
  trace.assign('product', trace.variable('x').matmul(trace.variable('w'), { transposeB: true }));

export const tuningWorkloads: Record<KernelFamily, TuningWorkload> = {
  matmul: { variables: { x: [1024, 1024], w: [1024, 1024], product: [1024, 1024] }, body: assignProduct },
  // A layer for one token, and the softmax over a vocabulary.
  reduction: {
    variables: { x: [1, 1536], w: [4096, 1536], product: [1, 4096], logits: [64, 49152], scores: [64, 49152] },
    body(trace) {
      assignProduct(trace);
      trace.assign('scores', trace.variable('logits').logSoftmax());
    },
  },
};

/** A block of steps must last this long, or the wait at its end would be most of its time. */
const MIN_BLOCK_MS = 40;
const BLOCKS = 3;

const PROGRAM = 0;
const STORE = 1;

const makeVariables = memoize(({ variables }: TuningWorkload) => {
  const random = new SeededRandom('tuning');
  const fill = (shape: readonly number[]) => new Float32Array(countElements(shape)).map(() => random.uniform() - 0.5);
  return mapValues(variables, (shape) => float32(fill(shape), shape));
});

/** The milliseconds that a step takes in the fastest of a few blocks, since other programs can only slow one down. */
export async function measureTuning(
  session: GpuSession,
  tuning: KernelTuning,
  workload: TuningWorkload,
): Promise<number> {
  const backend = createSessionBackend(session, tuning, readRandomFile, { device: 'tuning' });
  const timeBlock = async (steps: number) => {
    const started = performance.now();
    for (let step = 0; step < steps; step++) await backend.run(PROGRAM, STORE, {});
    await session.queue.finish();
    return performance.now() - started;
  };
  try {
    const variables = makeVariables(workload);
    await backend.compile(
      PROGRAM,
      traceStep(variables, {}, (_, trace) => workload.body(trace), backend.fusedOps),
    );
    await backend.write(STORE, variables);
    // The first step compiles the kernels.
    await timeBlock(1);
    let steps = 1;
    while ((await timeBlock(steps)) < MIN_BLOCK_MS) steps *= 4;
    let fastest = Infinity;
    for (let block = 0; block < BLOCKS; block++) fastest = Math.min(fastest, await timeBlock(steps));
    return fastest / steps;
  } finally {
    await backend.close();
  }
}
