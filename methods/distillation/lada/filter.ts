import { type Compute, meanSquaredError, type Tensor } from '../../../kernels/index.js';
import {
  collectParameterSpecs,
  fitWithAdam,
  initialWeights,
  linear,
  mapRows,
  Pass,
  sampleRowIndices,
  selectRows,
} from '../../../models/index.js';
import { concatRows, float32, type HostTensor, range, type SeededRandom, type Tensors } from '../../index.js';
import { CONTEXT_WIDTH } from './candidates.js';

const EPOCHS = 10;
const BATCH_SIZE = 32;
const LEARNING_RATE = 1e-3;
/** Older rewards were earned by a student that has since changed. */
const MAX_HISTORY = 4096;

const layers = {
  hidden: linear(CONTEXT_WIDTH, 64),
  reward: linear(64, 1),
  exploring: linear(64, 32),
  residual: linear(32, 1),
};

/** The exploitation net predicts a sample's reward. The exploration net reads its hidden layer, and predicts its error. */
function forwardFilter(contexts: Tensor, pass: Pass) {
  const apply = (name: keyof typeof layers, x: Tensor) => layers[name].forward(x, pass.within(name));
  const hidden = apply('hidden', contexts).relu();
  return {
    reward: apply('reward', hidden).sigmoid().reshape([-1]),
    residual: apply('residual', apply('exploring', hidden.stopGradient()).relu()).reshape([-1]),
  };
}

/** One student's predictor of how much each of one peer's samples would help it. */
export interface SampleFilter {
  readonly weights: Tensors;
  /** Each reward, with its context and what was predicted at the time. Absent before the first trial. */
  readonly history?: Readonly<Record<'contexts' | 'rewards' | 'predicted', HostTensor>>;
}

export const createFilter = (random: SeededRandom): SampleFilter => ({
  weights: initialWeights(collectParameterSpecs(layers), random),
});

const stackContexts = (contexts: readonly (readonly number[])[]) =>
  float32(contexts.flat(), [contexts.length, CONTEXT_WIDTH]);

export const predictRewards = (compute: Compute, { weights }: SampleFilter, contexts: readonly (readonly number[])[]) =>
  mapRows(compute, weights, { contexts: stackContexts(contexts) }, (rows, pass) => forwardFilter(rows.contexts, pass));

/** Step 6: adds these rewards to the filter's history, and trains both nets on all of it. */
export async function trainFilter(
  compute: Compute,
  filter: SampleFilter,
  observations: readonly { context: readonly number[]; reward: number }[],
  random: SeededRandom,
): Promise<SampleFilter> {
  if (observations.length === 0) return filter;
  const contexts = observations.map(({ context }) => context);
  const newRows = {
    contexts: stackContexts(contexts),
    rewards: float32(observations.map(({ reward }) => reward)),
    predicted: (await predictRewards(compute, filter, contexts)).reward,
  };
  const appendToHistory = (name: keyof typeof newRows) =>
    concatRows([...(filter.history ? [filter.history[name]] : []), newRows[name]]);
  const fullHistory = {
    contexts: appendToHistory('contexts'),
    rewards: appendToHistory('rewards'),
    predicted: appendToHistory('predicted'),
  };
  const rows = range(fullHistory.rewards.shape[0]).slice(-MAX_HISTORY);
  const history = selectRows(fullHistory, rows);
  const weights = await fitWithAdam(compute, {
    weights: filter.weights,
    steps: EPOCHS * Math.ceil(rows.length / BATCH_SIZE),
    lr: LEARNING_RATE,
    random,
    batch: (batchRandom) => selectRows(history, sampleRowIndices(rows.length, BATCH_SIZE, batchRandom)),
    loss({ contexts: batch, rewards, predicted }, _seed, trace) {
      const { reward, residual } = forwardFilter(batch, new Pass(trace));
      return meanSquaredError(reward, rewards).add(meanSquaredError(residual, rewards.sub(predicted)));
    },
  });
  return { weights, history };
}
