import type { Compute } from '../../../kernels/engine.js';
import { argmax, mean, range, total } from '../../../shared/math.js';
import { float32Rows, int32Rows, rowViews, takeRows } from '../../../shared/tensor/rows.js';
import { float32, int32 } from '../../../shared/tensor/tensor.js';
import { type ParameterSpecs, Pass } from '../../nn/layer.js';
import { type FitResult, Learner, scaleLearningRate, trainingBatches } from '../../training/learner.js';
import { standardizeWithinGroup } from '../../training/policy-gradient.js';
import { THINK_START_TOKEN } from '../generative/id-decoder.js';
import type { SemanticIdTable } from '../generative/id-table.js';
import type { GenerativeRecommender } from '../generative/recommender.js';
import type { RankerFitOptions } from '../ranker.js';
import { referenceWeightsAt } from '../stages.js';
import { StepCache } from '../step-cache.js';
import type { LasarOptions } from './options.js';
import { activeStepMask, type LatentReasoner } from './reasoner.js';

const BASELINE_DECAY = 0.9;

export interface Click {
  readonly history: readonly number[];
  readonly item: number;
}

/** For `count` candidates, best first. `targetRank` is the target's among them, or -1. */
export function rankRewards(targetRank: number, count: number): number[] {
  const weights = range(count).map((i) => 1 / Math.log2(i + 2));
  return weights.map((weight, i) => (targetRank < 0 ? 0 : i === targetRank ? 1 : -weight / total(weights)));
}

/** The two stages that teach the silent steps. */
export class StageTrainer {
  readonly #stepCache = new StepCache();

  constructor(
    private readonly options: LasarOptions,
    private readonly parts: {
      recommender: GenerativeRecommender;
      reasoner: LatentReasoner;
      table: SemanticIdTable;
      tensors: ParameterSpecs;
    },
    /** The segments of a click's rationale, each a run of items. The last is the click itself. */
    private readonly rationaleOf: (click: Click) => number[][],
  ) {}

  /** Gives the function that finds each rationale's anchors [batch, maxDepth, width]. The last one fills the unused places. */
  async #createAnchorEncoder(compute: Compute, { pinned }: RankerFitOptions) {
    const { recommender, table } = this.parts;
    const { packedEncoder } = recommender;
    const { maxDepth, width } = this.options;
    const encodeStep = (await compute.load(referenceWeightsAt('plain', pinned))).step(
      packedEncoder.inputs,
      (batch, trace) => ({
        states: packedEncoder.encode(batch, new Pass(trace)).gather(batch.last),
      }),
    );
    return async (rationales: readonly number[][][]) => {
      const { states } = await encodeStep(
        packedEncoder.pack(rationales.flat().map((segment) => segment.map((item) => table.ids[item]))),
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

  async latent(compute: Compute, clicks: readonly Click[], fitOptions: RankerFitOptions): Promise<FitResult> {
    const { reasoner, table, tensors } = this.parts;
    const encodeAnchors = await this.#createAnchorEncoder(compute, fitOptions);
    const learner = await Learner.load(compute, tensors, scaleLearningRate(fitOptions, this.options.rates.latent));
    const step = learner.stepOnRows((batch, pass) => reasoner.latentLoss(batch, pass), reasoner);
    for (const rows of trainingBatches(clicks.length, fitOptions)) {
      const batchClicks = rows.map((row) => clicks[row]);
      const rationales = batchClicks.map(this.rationaleOf);
      const batch = {
        ...this.#buildPrompts(batchClicks),
        ...this.#buildDepthInputs(rationales.map(({ length }) => length)),
        anchors: await encodeAnchors(rationales),
        ids: int32Rows(batchClicks.map(({ item }) => [table.ids[item]])),
      };
      await step(batch);
    }
    return learner.result();
  }

  async policy(compute: Compute, clicks: readonly Click[], fitOptions: RankerFitOptions): Promise<FitResult> {
    const { recommender, reasoner, table, tensors } = this.parts;
    const { groupSize, stepCost, rates } = this.options;
    const encodeAnchors = await this.#createAnchorEncoder(compute, fitOptions);
    const learner = await Learner.load(compute, tensors, scaleLearningRate(fitOptions, rates.policy));
    const run = this.#stepCache.bind(learner.workspace);
    const runReference = this.#stepCache.bind(await compute.load(referenceWeightsAt('latent', fitOptions.pinned)));
    const depthRandom = fitOptions.random.fork('depths');
    const outcomes: { reward: number; depth: number }[] = [];
    // With no dropout, so that the policy which is scored is the one that searched.
    const step = learner.stepOnRows((batch, { trace }) => reasoner.policyLoss(batch, new Pass(trace)), this);
    let baseline = fitOptions.memory?.baseline.data[0] ?? 0;

    for (const rows of trainingBatches(clicks.length, fitOptions)) {
      const batchClicks = rows.map((row) => clicks[row]);
      const prompts = this.#buildPrompts(batchClicks);
      const { logits, ...promptContext } = await run('read', prompts, (batch, pass) => {
        const context = recommender.encodePrompts(batch, pass);
        return { ...context, logits: reasoner.depthLogits(context, pass) };
      });
      const depths = rowViews(logits).map((row) => 1 + argmax(row.map((logit) => logit + depthRandom.gumbel())));
      const depthInputs = this.#buildDepthInputs(depths);
      const context = await run(
        'think',
        { ...promptContext, active: depthInputs.active },
        ({ active, ...rest }, pass) => reasoner.think(rest, active, pass).context,
      );
      const constraints = batchClicks.map(({ history, item }) => ({
        tries: [table.trie],
        except: new Set(history.filter((seenItem) => seenItem !== item)),
      }));
      const groups = (await recommender.idDecoder.beamSearch(run, context, constraints, groupSize)).map(
        ({ hits }, i) => {
          const targetRank = hits.findIndex(({ item }) => item === batchClicks[i].item);
          const advantages = standardizeWithinGroup(rankRewards(targetRank, hits.length));
          return { hits, advantages, reward: targetRank < 0 ? 0 : 1 / Math.log2(targetRank + 2), depth: depths[i] };
        },
      );

      // A search may find fewer than a whole group.
      const mapCandidates = (f: (group: (typeof groups)[number], i: number) => unknown) =>
        groups.map((group) => range(groupSize).map((i) => f(group, i)));
      const scoringInputs = {
        ...prompts,
        ...depthInputs,
        // Only the final state is aligned, and with the last anchor.
        anchors: await encodeAnchors(batchClicks.map(({ item }) => [[item]])),
        ids: int32Rows(mapCandidates(({ hits }, i) => hits[i]?.codes ?? table.ids[batchClicks[0].item])),
      };
      const batch = {
        ...scoringInputs,
        ...(await runReference('score', scoringInputs, (inputs, pass) => ({
          reference: reasoner.score(inputs, pass).logProbs,
        }))),
        advantages: float32Rows(mapCandidates(({ advantages }, i) => advantages[i] ?? 0)),
        present: float32Rows(mapCandidates(({ hits }, i) => Number(i < hits.length))),
        gain: float32(groups.map(({ reward, depth }) => reward - baseline - stepCost * depth)),
      };
      await step(batch);
      baseline = BASELINE_DECAY * baseline + (1 - BASELINE_DECAY) * mean(groups.map(({ reward }) => reward));
      outcomes.push(...groups.map(({ reward, depth }) => ({ reward, depth })));
    }
    const figures = {
      reward: mean(outcomes.map(({ reward }) => reward)),
      sampledDepth: mean(outcomes.map(({ depth }) => depth)),
    };
    return { ...(await learner.result()), figures, memory: { baseline: float32([baseline]) } };
  }
}
