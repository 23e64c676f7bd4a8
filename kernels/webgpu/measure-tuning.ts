import { mapValues } from '../../shared/objects.js';
import { countElements, float32 } from '../../shared/tensor/tensor.js';
import { randomTensor, readRandomFile } from '../conformance/random-tensors.js';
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
  // A smaller result would have too few of the largest tiles to get them.
  matmul: { variables: { x: [2048, 256], w: [2048, 256], product: [2048, 2048] }, body: assignProduct },
  // A layer for one token, and the softmax over a vocabulary.
  reduction: {
    variables: { x: [1, 1536], w: [4096, 1536], product: [1, 4096], logits: [64, 49152], scores: [64, 49152] },
    body(trace) {
      assignProduct(trace);
      trace.assign('scores', trace.variable('logits').logSoftmax());
    },
  },
};

const MIN_BLOCK_MS = 40;
/** A block of steps must also last as long as this many waits for an idle device. In some browsers one takes 100 ms. */
const MIN_BLOCK_WAITS = 5;
const BLOCKS = 3;

const PROGRAM = 0;
const STORE = 1;

/** Values do not change a kernel's time, so a few are repeated. */
const RANDOM_VALUES = 4096;

function createVariable(shape: readonly number[]) {
  const random = randomTensor([RANDOM_VALUES], 'tuning').data;
  const data = new Float32Array(countElements(shape));
  for (let i = 0; i < data.length; i += RANDOM_VALUES) data.set(random.subarray(0, data.length - i), i);
  return float32(data, shape);
}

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
    const variables = mapValues(workload.variables, createVariable);
    await backend.compile(
      PROGRAM,
      traceStep(variables, {}, (_, trace) => workload.body(trace), backend.fusedOps),
    );
    await backend.write(STORE, variables);
    // The first step compiles the kernels.
    await timeBlock(1);
    const minBlockMs = Math.max(MIN_BLOCK_MS, MIN_BLOCK_WAITS * (await timeBlock(0)));
    let steps = 1;
    while ((await timeBlock(steps)) < minBlockMs) steps *= 4;
    let fastest = Infinity;
    for (let block = 0; block < BLOCKS; block++) fastest = Math.min(fastest, await timeBlock(steps));
    return fastest / steps;
  } finally {
    await backend.close();
  }
}
