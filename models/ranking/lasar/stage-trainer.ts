import type { Compute } from '../../../kernels/engine.js';
import { argmax, mean, range, total } from '../../../shared/math.js';
import type { SeededRandom } from '../../../shared/random/seeded.js';
import { float32Rows, int32Rows, rowViews, takeRows } from '../../../shared/tensor/rows.js';
import { float32, int32, type Tensors } from '../../../shared/tensor/tensor.js';
import { type ParameterSpecs, Pass } from '../../nn/layer.js';
import { buildBatches, type FitResult, Learner, scaleLearningRate } from '../../training/learner.js';
import { standardizeWithinGroup } from '../../training/policy-gradient.js';
import { THINK_START_TOKEN } from '../generative/id-decoder.js';
import type { SemanticIdTable } from '../generative/id-table.js';
import type { GenerativeRecommender } from '../generative/recommender.js';
import { InferenceStepCache, type RunStep } from '../inference-step-cache.js';
import type { RankerFitOptions } from '../ranker.js';
import { referenceWeightsAt } from '../stages.js';
import type { LasarOptions } from './options.js';
import { activeStepMask, type LatentReasoner } from './reasoner.js';

/** The decay of the moving average of rewards, which is the depth head's baseline. */
const BASELINE_DECAY = 0.9;

export interface Click {
  readonly history: readonly number[];
  readonly item: number;
}

/** The discount of nDCG at a rank that counts from 0. */
const rankDiscount = (rank: number) => 1 / Math.log2(rank + 2);

/**
 * The rewards of `count` candidates, best first. The target earns 1, and a wrong candidate loses more the higher it ranks.
 * If the target is not among them, `targetRank` is -1 and all earn 0.
 */
export function rankRewards(targetRank: number, count: number): number[] {
  const discounts = range(count).map(rankDiscount);
  if (targetRank < 0) return discounts.map(() => 0);
  return discounts.map((discount, rank) => (rank === targetRank ? 1 : -discount / total(discounts)));
}

/** Trains the two stages that use latent steps: supervised alignment, and then reinforcement learning. */
export class StageTrainer {
  readonly #stepCache = new InferenceStepCache();

  constructor(
    private readonly options: LasarOptions,
    private readonly parts: {
      recommender: GenerativeRecommender;
      reasoner: LatentReasoner;
      table: SemanticIdTable;
      tensors: ParameterSpecs;
    },
    /** A click's rationale, as segments of consecutive items. The last segment is the clicked item. */
    private readonly rationaleOf: (click: Click) => number[][],
  ) {}

  /**
   * Returns a function from rationales to their anchors [batch, maxDepth, width]. An anchor is the frozen stage-1
   * model's last state on one segment. A rationale's last anchor is repeated to fill `maxDepth`.
   */
  async #createAnchorEncoder(compute: Compute, { pinned }: RankerFitOptions) {
    const { recommender, table } = this.parts;
    const { sequencePacker } = recommender;
    const { maxDepth, width } = this.options;
    const encodeStep = (await compute.load(referenceWeightsAt('plain', pinned))).step(
      sequencePacker.inputs,
      (batch, trace) => ({
        states: sequencePacker.encode(batch, new Pass(trace)).gather(batch.last),
      }),
    );
    return async (rationales: readonly number[][][]) => {
      const { states } = await encodeStep(
        sequencePacker.pack(rationales.flat().map((segment) => segment.map((item) => table.ids[item]))),
      );
      let end = 0;
      const rows = rationales.flatMap(({ length }) => {
        end += length;
        return range(maxDepth).map((step) => Math.min(end - length + step, end - 1));
      });
      return float32(takeRows(states, rows).data, [rationales.length, maxDepth, width]);
    };
  }

  #buildPrompts(clicks: readonly Click[]) {
    return this.parts.recommender.buildPrompts(
      clicks.map(({ history }) => history),
      this.parts.table,
      THINK_START_TOKEN,
    );
  }

  #buildDepthInputs(depths: readonly number[]) {
    return { active: activeStepMask(depths, this.options.maxDepth), depths: int32(depths) };
  }

  /** Stage 2. */
  async fitLatent(compute: Compute, clicks: readonly Click[], fitOptions: RankerFitOptions): Promise<FitResult> {
    const { reasoner, table, tensors } = this.parts;
    const encodeAnchors = await this.#createAnchorEncoder(compute, fitOptions);
    const buildBatch = async (batch: readonly Click[]) => {
      const rationales = batch.map(this.rationaleOf);
      return {
        ...this.#buildPrompts(batch),
        ...this.#buildDepthInputs(rationales.map(({ length }) => length)),
        anchors: await encodeAnchors(rationales),
        ids: int32Rows(batch.map(({ item }) => [table.ids[item]])),
      };
    };
    const learner = await Learner.load(compute, tensors, scaleLearningRate(fitOptions, this.options.rates.latent));
    return learner.train({
      batches: buildBatches(clicks, fitOptions, buildBatch),
      loss: (batch, pass) => reasoner.latentLoss(batch, pass),
      cacheKey: reasoner,
    });
  }

  /** For each click, samples a depth, reasons for that many steps, and finds a group of candidates by beam search. */
  async #rollOut(run: RunStep, clicks: readonly Click[], prompts: Tensors, random: SeededRandom) {
    const { recommender, reasoner, table } = this.parts;
    const { logits, ...promptContext } = await run('prompt', prompts, (batch, pass) => {
      const context = recommender.encodePrompts(batch, pass);
      return { ...context, logits: reasoner.depthLogits(context, pass) };
    });
    // The argmax of logits plus Gumbel noise is a sample from their softmax.
    const depths = rowViews(logits).map((row) => 1 + argmax(row.map((logit) => logit + random.gumbel())));
    const context = await run(
      'think',
      { ...promptContext, active: activeStepMask(depths, this.options.maxDepth) },
      ({ active, ...rest }, pass) => reasoner.think(rest, active, pass).context,
    );
    const constraints = clicks.map(({ history, item }) => ({
      tries: [table.trie],
      except: new Set(history.filter((seenItem) => seenItem !== item)),
    }));
    const results = await recommender.idDecoder.beamSearch(run, context, constraints, this.options.groupSize);
    return results.map(({ hits }, i) => {
      const targetRank = hits.findIndex(({ item }) => item === clicks[i].item);
      return {
        hits,
        depth: depths[i],
        advantages: standardizeWithinGroup(rankRewards(targetRank, hits.length)),
        reward: targetRank < 0 ? 0 : rankDiscount(targetRank),
      };
    });
  }

  /** Stage 3. The client keeps the depth head's baseline from round to round. */
  async fitPolicy(compute: Compute, clicks: readonly Click[], fitOptions: RankerFitOptions): Promise<FitResult> {
    const { reasoner, table, tensors } = this.parts;
    const { groupSize, stepCost, rates } = this.options;
    const encodeAnchors = await this.#createAnchorEncoder(compute, fitOptions);
    const learner = await Learner.load(compute, tensors, scaleLearningRate(fitOptions, rates.policy));
    const run = this.#stepCache.bind(learner.workspace);
    const runReference = this.#stepCache.bind(await compute.load(referenceWeightsAt('latent', fitOptions.pinned)));
    const depthRandom = fitOptions.random.fork('depths');
    const rewards: number[] = [];
    const sampledDepths: number[] = [];
    let baseline = fitOptions.memory?.baseline.data[0] ?? 0;

    const buildBatch = async (batch: readonly Click[]) => {
      const prompts = this.#buildPrompts(batch);
      const groups = await this.#rollOut(run, batch, prompts, depthRandom);
      const depths = groups.map(({ depth }) => depth);
      // A search may find fewer than `groupSize` candidates. The rest are filled with any ID, and masked out.
      const fillerId = table.ids[batch[0].item];
      const slots = range(groupSize);
      const scoringInputs = {
        ...prompts,
        ...this.#buildDepthInputs(depths),
        // Only the final state is aligned, with the anchor of the clicked item.
        anchors: await encodeAnchors(batch.map(({ item }) => [[item]])),
        ids: int32Rows(groups.map(({ hits }) => slots.map((i) => hits[i]?.codes ?? fillerId))),
      };
      const { reference } = await runReference('score', scoringInputs, (inputs, pass) => ({
        reference: reasoner.score(inputs, pass).logProbs,
      }));
      const depthAdvantage = float32(groups.map(({ reward, depth }) => reward - baseline - stepCost * depth));

      const batchRewards = groups.map(({ reward }) => reward);
      baseline = BASELINE_DECAY * baseline + (1 - BASELINE_DECAY) * mean(batchRewards);
      rewards.push(...batchRewards);
      sampledDepths.push(...depths);
      return {
        ...scoringInputs,
        reference,
        advantages: float32Rows(groups.map(({ advantages }) => slots.map((i) => advantages[i] ?? 0))),
        candidateMask: float32Rows(groups.map(({ hits }) => slots.map((i) => Number(i < hits.length)))),
        depthAdvantage,
      };
    };

    const result = await learner.train({
      batches: buildBatches(clicks, fitOptions, buildBatch),
      // A fresh pass has no dropout, so the policy that is scored is the one that searched.
      loss: (batch, { trace }) => reasoner.policyLoss(batch, new Pass(trace)),
      cacheKey: this,
    });
    return {
      ...result,
      figures: { reward: mean(rewards), sampledDepth: mean(sampledDepths) },
      memory: { baseline: float32([baseline]) },
    };
  }
}
