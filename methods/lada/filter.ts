import type { Compute } from '../../kernels/engine.js';
import { meanSquaredError } from '../../kernels/graph/functions.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import { initialWeights, Pass, tensorsOf } from '../../models/layer.js';
import { linear } from '../../models/layers.js';
import type { SeededRandom } from '../../shared/random.js';
import { range } from '../../shared/records.js';
import { float32, type HostTensor, type Tensors } from '../../shared/tensor.js';
import { joinRows } from '../../shared/tensor-rows.js';
import { descend, drawRows, mapRows, rowsOf } from '../common/steps.js';
import { CONTEXT_WIDTH } from './candidates.js';

const EPOCHS = 10;
const BATCH = 32;
const LEARNING_RATE = 1e-3;
/** Older rewards were earned by a learner that has since changed. */
const MAX_REMEMBERED = 4096;

const layers = {
  hidden: linear(CONTEXT_WIDTH, 64),
  reward: linear(64, 1),
  exploring: linear(64, 32),
  residual: linear(32, 1),
};

/** The exploitation net predicts a sample's reward. The exploration net reads its hidden layer, and predicts its error. */
function nets(contexts: Tensor, pass: Pass) {
  const apply = (name: keyof typeof layers, x: Tensor) => layers[name].forward(x, pass.within(name));
  const hidden = apply('hidden', contexts).relu();
  return {
    reward: apply('reward', hidden).sigmoid().reshape([-1]),
    residual: apply('residual', apply('exploring', hidden.stopGradient()).relu()).reshape([-1]),
  };
}

/** What one learner has found out about one peer's samples. */
export interface Filter {
  readonly weights: Tensors;
  /** Each reward, with its context and what was predicted at the time. Nothing before the first. */
  readonly history?: Readonly<Record<'contexts' | 'rewards' | 'predicted', HostTensor>>;
}

export const newFilter = (random: SeededRandom): Filter => ({ weights: initialWeights(tensorsOf(layers), random) });

const stacked = (contexts: readonly (readonly number[])[]) =>
  float32(contexts.flat(), [contexts.length, CONTEXT_WIDTH]);

export const predict = (compute: Compute, { weights }: Filter, contexts: readonly (readonly number[])[]) =>
  mapRows(compute, weights, { contexts: stacked(contexts) }, (rows, pass) => nets(rows.contexts, pass));

/** Step 6: adds these rewards to the filter's history, and trains both nets on all of it. */
export async function trainFilter(
  compute: Compute,
  filter: Filter,
  earned: readonly { context: readonly number[]; reward: number }[],
  random: SeededRandom,
): Promise<Filter> {
  if (earned.length === 0) return filter;
  const contexts = earned.map(({ context }) => context);
  const fresh = {
    contexts: stacked(contexts),
    rewards: float32(earned.map(({ reward }) => reward)),
    predicted: (await predict(compute, filter, contexts)).reward,
  };
  const joined = (name: keyof typeof fresh) =>
    joinRows([...(filter.history ? [filter.history[name]] : []), fresh[name]]);
  const whole = { contexts: joined('contexts'), rewards: joined('rewards'), predicted: joined('predicted') };
  const rows = range(whole.rewards.shape[0]).slice(-MAX_REMEMBERED);
  const history = rowsOf(whole, rows);
  const weights = await descend(compute, {
    weights: filter.weights,
    steps: EPOCHS * Math.ceil(rows.length / BATCH),
    lr: LEARNING_RATE,
    random,
    batch: (draws) => rowsOf(history, drawRows(rows.length, BATCH, draws)),
    loss({ contexts: batch, rewards, predicted }, _seed, trace) {
      const { reward, residual } = nets(batch, new Pass(trace));
      return meanSquaredError(reward, rewards).add(meanSquaredError(residual, rewards.sub(predicted)));
    },
  });
  return { weights, history };
}
