import { maskLogits, oneHot, softplus } from '../../../kernels/graph/functions.js';
import { symbolic } from '../../../kernels/graph/shape.js';
import type { Tensor } from '../../../kernels/graph/tensor.js';
import type { Traced } from '../../../kernels/graph/trace.js';
import { range } from '../../../shared/math.js';
import { float32Rows } from '../../../shared/tensor/rows.js';
import { float32 } from '../../../shared/tensor/tensor.js';
import { type Layer, type Pass, sequential } from '../../nn/layer.js';
import { linear, relu } from '../../nn/layers.js';
import { stackVectors } from '../../text/encoder.js';
import { tokenLoss } from '../../training/policy-gradient.js';
import { floatInput, intInput } from '../input-specs.js';
import { LIST_LENGTH } from './list-sampling-and-reward.js';
import type { CandidatePool } from './product-index.js';

const [QUERIES, POOL, PAIRS, LISTS] = ['queries', 'pool', 'pairs', 'lists'].map(symbolic);
const POLICY_LOSS = tokenLoss('rollout', [0.2, 0.2], 0.02);

/**
 * The Plackett-Luce log-probability of each position of `lists` [lists, length], given `scores` and `poolMask` [lists,
 * pool].
 */
export function listLogProbs(scores: Tensor, poolMask: Tensor, lists: Tensor): Tensor {
  const [count, poolSize] = scores.shape;
  const length = lists.shape[1];
  const chosen = oneHot(lists, poolSize);
  const positions = scores.trace.iota(length);
  const earlier = positions.reshape([-1, 1]).greater(positions).cast('float32').broadcastTo([count, length, length]);
  const remaining = poolMask.reshape([count, 1, poolSize]).sub(earlier.matmul(chosen)).greater(0);
  return maskLogits(scores.reshape([count, 1, poolSize]), remaining)
    .logSoftmax()
    .mul(chosen)
    .sum({ axis: 2 });
}

/** An MLP that scores each product of a pool on its own. Pools are padded to the largest in a batch. */
export class RealignNetwork {
  readonly scorer: Layer;
  readonly inputs;

  constructor(private readonly width: number) {
    this.scorer = sequential({
      fc1: linear(width, 128),
      relu1: relu,
      fc2: linear(128, 64),
      relu2: relu,
      fc3: linear(64, 1),
    });
    const pools = { features: floatInput(QUERIES, POOL, width), poolMask: floatInput(QUERIES, POOL) };
    const perPosition = floatInput(LISTS, LIST_LENGTH);
    this.inputs = {
      pools,
      warm: {
        ...pools,
        targets: floatInput(QUERIES, POOL),
        positives: intInput(PAIRS),
        nearMisses: intInput(PAIRS),
        pairWeights: floatInput(PAIRS),
      },
      policy: {
        ...pools,
        listQueries: intInput(LISTS),
        lists: intInput(LISTS, LIST_LENGTH),
        mask: perPosition,
        old: perPosition,
        reference: perPosition,
        advantage: floatInput(LISTS),
      },
    };
  }

  pack(pools: readonly CandidatePool[]) {
    const maxCandidates = Math.max(1, ...pools.map(({ candidates }) => candidates.length));
    const rows = pools.map(({ features }) => features.data);
    return {
      features: float32(stackVectors(rows, maxCandidates * this.width).data, [pools.length, maxCandidates, this.width]),
      poolMask: float32Rows(
        pools.map(({ candidates }) => range(maxCandidates).map((i) => Number(i < candidates.length))),
      ),
    };
  }

  /** [queries, pool] */
  scores({ features, poolMask }: Traced, pass: Pass): Tensor {
    return this.scorer.forward(features, pass).reshape(poolMask.shape);
  }

  /**
   * The warm start's loss: listwise cross-entropy against the normalised gains, plus a pairwise loss that puts each
   * positive above its near misses. `positives` and `nearMisses` index the flattened [queries, pool] scores.
   */
  warmLoss(batch: Traced, pass: Pass): Tensor {
    const scores = this.scores(batch, pass);
    const { poolMask, targets, positives, nearMisses, pairWeights } = batch;
    const listwise = maskLogits(scores, poolMask).logSoftmax().mul(targets).sum({ axis: 1 }).mean().neg();
    const flat = scores.reshape([-1]);
    return listwise.add(
      softplus(flat.gather(nearMisses).sub(flat.gather(positives)))
        .mul(pairWeights)
        .sum(),
    );
  }

  /** The clipped group-relative loss over each list's positions, with a KL penalty towards the warm-started model. */
  policyLoss(batch: Traced, pass: Pass): Tensor {
    const { listQueries, poolMask, lists, mask } = batch;
    const logProbs = listLogProbs(
      this.scores(batch, pass).gather(listQueries),
      poolMask.gather(listQueries),
      lists,
    ).mul(mask);
    return POLICY_LOSS.terms({ logProbs, mask }, batch).terms.mean().neg();
  }
}
