import { bestOf } from '../../datasets/ranking/metrics.js';
import type { Compute } from '../../kernels/engine.js';
import { type ParameterSpecs, Pass } from '../../models/layer.js';
import { mean, range, total } from '../../shared/records.js';
import { float32, int32 } from '../../shared/tensor.js';
import { eachRow, float32Rows, int32Rows, takeRows } from '../../shared/tensor-rows.js';
import { atRate, batchesFor, type Fitted, Learner } from '../common/training.js';
import type { Recommender } from '../generative/recommender.js';
import type { IdTable } from '../generative/table.js';
import { OPEN } from '../generative/writer.js';
import type { Session } from '../ranking/ranker.js';
import { pinnedAt } from '../ranking/stages.js';
import { Runner } from '../ranking/steps.js';
import { withinGroup } from '../rl/advantages.js';
import type { Options } from './options.js';
import { activeFor, type Reasoner } from './reasoner.js';

const DECAY = 0.9;

export interface Click {
  readonly history: readonly number[];
  readonly item: number;
}

/** For `count` candidates, best first. `place` is the target's among them, or -1. */
export function rewardsFor(place: number, count: number): number[] {
  const weights = range(count).map((i) => 1 / Math.log2(i + 2));
  return weights.map((weight, i) => (place < 0 ? 0 : i === place ? 1 : -weight / total(weights)));
}

/** The two stages that teach the silent steps. */
export class Teaching {
  readonly #runner = new Runner();

  constructor(
    private readonly options: Options,
    private readonly parts: { recommender: Recommender; reasoner: Reasoner; table: IdTable; tensors: ParameterSpecs },
    /** The segments of a click's rationale, each a run of items. The last is the click itself. */
    private readonly rationaleOf: (click: Click) => number[][],
  ) {}

  /** Gives the function that finds each rationale's anchors [batch, maxDepth, width]. The last one fills the unused places. */
  async #anchoring(compute: Compute, { pinned }: Session) {
    const { recommender, table } = this.parts;
    const { lines } = recommender;
    const { maxDepth, width } = this.options;
    const read = (await compute.load(pinnedAt('plain', pinned))).step(lines.inputs, (batch, trace) => ({
      states: lines.states(batch, new Pass(trace)).gather(batch.last),
    }));
    return async (rationales: readonly number[][][]) => {
      const { states } = await read(
        lines.pack(rationales.flat().map((segment) => segment.map((item) => table.ids[item]))),
      );
      let end = 0;
      const rows = rationales.flatMap(({ length }) => {
        end += length;
        return range(maxDepth).map((step) => Math.min(end - length + step, end - 1));
      });
      return float32(takeRows(states, rows).data, [rationales.length, maxDepth, width]);
    };
  }

  #prompts(clicks: readonly Click[]) {
    return this.parts.recommender.prompts(
      clicks.map(({ history }) => history),
      this.parts.table,
      OPEN,
    );
  }

  #steps(depths: readonly number[]) {
    return { active: activeFor(depths, this.options.maxDepth), depths: int32(depths) };
  }

  async latent(compute: Compute, clicks: readonly Click[], session: Session): Promise<Fitted> {
    const { reasoner, table, tensors } = this.parts;
    const anchorsOf = await this.#anchoring(compute, session);
    const learner = await Learner.load(compute, tensors, atRate(session, this.options.rates.latent));
    const step = learner.stepOnRows((batch, pass) => reasoner.latentLoss(batch, pass), reasoner);
    for (const rows of batchesFor(clicks.length, session)) {
      const some = rows.map((row) => clicks[row]);
      const rationales = some.map(this.rationaleOf);
      const batch = {
        ...this.#prompts(some),
        ...this.#steps(rationales.map(({ length }) => length)),
        anchors: await anchorsOf(rationales),
        ids: int32Rows(some.map(({ item }) => [table.ids[item]])),
      };
      await step(batch);
    }
    return learner.result();
  }

  async policy(compute: Compute, clicks: readonly Click[], session: Session): Promise<Fitted> {
    const { recommender, reasoner, table, tensors } = this.parts;
    const { groupSize, stepCost, rates } = this.options;
    const anchorsOf = await this.#anchoring(compute, session);
    const learner = await Learner.load(compute, tensors, atRate(session, rates.policy));
    const run = this.#runner.on(learner.workspace);
    const onReference = this.#runner.on(await compute.load(pinnedAt('latent', session.pinned)));
    const draws = session.random.fork('depths');
    const seen: { reward: number; depth: number }[] = [];
    // With no dropout, so that the policy which is scored is the one that searched.
    const step = learner.stepOnRows((batch, { trace }) => reasoner.policyLoss(batch, new Pass(trace)), this);
    let baseline = session.memory?.baseline.data[0] ?? 0;

    for (const rows of batchesFor(clicks.length, session)) {
      const some = rows.map((row) => clicks[row]);
      const prompts = this.#prompts(some);
      const { logits, ...prompted } = await run('read', prompts, (batch, pass) => {
        const context = recommender.read(batch, pass);
        return { ...context, logits: reasoner.depthLogits(context, pass) };
      });
      const depths = eachRow(logits).map((row) => 1 + bestOf(row.map((logit) => logit + draws.gumbel())));
      const steps = this.#steps(depths);
      const context = await run(
        'think',
        { ...prompted, active: steps.active },
        ({ active, ...rest }, pass) => reasoner.think(rest, active, pass).context,
      );
      const scopes = some.map(({ history, item }) => ({
        tries: [table.trie],
        except: new Set(history.filter((each) => each !== item)),
      }));
      const groups = (await recommender.writer.search(run, context, scopes, groupSize)).map(({ hits }, i) => {
        const place = hits.findIndex(({ item }) => item === some[i].item);
        const advantages = withinGroup(rewardsFor(place, hits.length));
        return { hits, advantages, reward: place < 0 ? 0 : 1 / Math.log2(place + 2), depth: depths[i] };
      });

      // A search may find fewer than a whole group.
      const byCandidate = (f: (group: (typeof groups)[number], i: number) => unknown) =>
        groups.map((group) => range(groupSize).map((i) => f(group, i)));
      const scored = {
        ...prompts,
        ...steps,
        // Only the final state is aligned, and with the last anchor.
        anchors: await anchorsOf(some.map(({ item }) => [[item]])),
        ids: int32Rows(byCandidate(({ hits }, i) => hits[i]?.codes ?? table.ids[some[0].item])),
      };
      const batch = {
        ...scored,
        ...(await onReference('score', scored, (inputs, pass) => ({
          reference: reasoner.score(inputs, pass).logProbs,
        }))),
        advantages: float32Rows(byCandidate(({ advantages }, i) => advantages[i] ?? 0)),
        present: float32Rows(byCandidate(({ hits }, i) => Number(i < hits.length))),
        gain: float32(groups.map(({ reward, depth }) => reward - baseline - stepCost * depth)),
      };
      await step(batch);
      baseline = DECAY * baseline + (1 - DECAY) * mean(groups.map(({ reward }) => reward));
      seen.push(...groups.map(({ reward, depth }) => ({ reward, depth })));
    }
    const figures = {
      reward: mean(seen.map(({ reward }) => reward)),
      sampledDepth: mean(seen.map(({ depth }) => depth)),
    };
    return { ...(await learner.result()), figures, memory: { baseline: float32([baseline]) } };
  }
}
