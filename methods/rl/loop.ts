import { inOrder } from '../../datasets/batches.js';
import type { TextRecord } from '../../datasets/texts.js';
import { LoadedModel } from '../../models/language/loaded.js';
import { type Companion, Trainer } from '../../models/language/trainer.js';
import { SeededRandom } from '../../shared/random.js';
import { mapValues, pickBy, range, total, underPrefix, withPrefix } from '../../shared/records.js';
import type { Tensors } from '../../shared/tensor.js';
import { judge } from '../common/judging.js';
import { warmUp } from '../common/supervised.js';
import { respond, startOf } from '../common/texts.js';
import type { Client, Federation, Language } from '../contract.js';
import { groupRelative, ordinaryRewards } from './advantages.js';
import { type Improvable, improvementsIn } from './improvements.js';
import { lessonOf, objectiveOf } from './lessons.js';
import type { Drawn, Experience, Group, Judged, LoopSetup, Loss, Memory, Parts, Steering, Turn } from './parts.js';

/** What a client keeps for the loop. */
export interface LoopState {
  readonly optimizerState?: Tensors;
  /** The weights that it began with, if the loss has a use for them. */
  readonly reference?: Tensors;
  /** The weights of the companions that stay here. */
  readonly local?: Tensors;
  readonly memory?: Memory;
}

/** What the names of one of `Parts.shared` begin with, among a policy's. */
export const sharedPrefix = (part: string) => `shared.${part}.`;

function defaultParts({ job, verifier }: LoopSetup): Omit<Parts, 'loss'> {
  return {
    offer: ({ pool, random }, count) => ({ records: random.sample(pool.records, count) }),
    chooseOwn: ({ client }, count, random) => random.sample(client.data.train.records, count),
    sample: ({ policy }, records, random, count) => respond(policy, records, { count, ...job.sampling, random }),
    searched: 0,
    async reward({ client }, drawn) {
      const rewards = await judge(verifier, drawn, client);
      return drawn.map((group, i) => ({ ...group, rewards: rewards[i] }));
    },
    verified: true,
    keeps: () => true,
    refills: 0,
    advantages: groupRelative,
    reweigh: (_turn, _group, experiences) => experiences,
    choose: async (_, groups) => groups.flatMap(({ experiences }) => experiences),
    select: (_, experiences) =>
      range(job.train.epochs).flatMap(() =>
        Array.from(inOrder(experiences.length, job.train.batchSize), (rows) => rows.map((row) => experiences[row])),
      ),
    async afterUpdate() {},
    companions: {},
    shared: {},
    totals: [],
    review: () => ({}),
    remember: (notes) => notes,
  };
}

export const steeringOf = (federation: Federation<Language>, beliefs: unknown, purpose: string): Steering => ({
  beliefs,
  random: federation.random.fork(purpose),
  report: (metrics) => federation.report(metrics),
});

/** The client's side of reinforcement learning. A method picks its parts, and says what travels between the stages. */
export class Loop {
  readonly parts: Parts;

  /** `averaged` is false if clients keep models of their own. */
  constructor(
    readonly setup: LoopSetup,
    chosen: Pick<Parts, 'loss'> & Partial<Parts>,
    averaged = true,
  ) {
    const improvements = improvementsIn(setup.options as Partial<Improvable>);
    const base = { ...defaultParts(setup), ...chosen };
    const totals = improvements.length ? [...base.totals, 'ordinaryReward', 'ordinaryRollouts'] : base.totals;
    this.parts = { ...base, totals };
    for (const improve of improvements) this.parts = { ...this.parts, ...improve(this.parts, { ...setup, averaged }) };
  }

  /** The server's draw of public prompts, if the job has any. */
  offer(federation: Federation<Language>, beliefs: unknown, count: number): ReturnType<Parts['offer']> {
    const { public: pool } = federation;
    return pool ? this.parts.offer({ ...steeringOf(federation, beliefs, 'prompts'), pool }, count) : { records: [] };
  }

  /** Supervised training on the client's own answers, if the job asks for it. A model that is never right learns nothing. */
  async warmStart({ compute, model, data, id }: Client<unknown, Language>, weights: Tensors): Promise<Tensors> {
    const { seed, train } = this.setup.job;
    if (!train.warmStart) return weights;
    const random = new SeededRandom(seed, id, 'warm start');
    return { ...weights, ...(await warmUp({ compute, model, data: data.train, weights, random }, train.warmStart)) };
  }

  async begin(
    client: Client<LoopState, Language>,
    weights: Tensors,
    given: Partial<Pick<Turn, 'offered' | 'notes' | 'assigned' | 'totals'>> = {},
  ) {
    const { job, options } = this.setup;
    const totals: Record<string, number> = { ...given.totals };
    const turn: Turn = {
      client,
      policy: await LoadedModel.load(client.compute, client.model, weights),
      random: new SeededRandom(job.seed, client.round, client.id, 'loop'),
      offered: [],
      shared: mapValues(this.parts.shared, (_, part) => underPrefix(sharedPrefix(part), weights)),
      notes: {},
      memory: client.state?.memory ?? {},
      count(name, amount) {
        totals[name] = (totals[name] ?? 0) + amount;
      },
      ...given,
      totals,
    };
    const reference = options.kl > 0 ? (client.state?.reference ?? weights) : undefined;
    return new Stages(this, turn, weights, { ...client.state, reference });
  }
}

/** One client's way through one round. */
export class Stages {
  constructor(
    private readonly loop: Loop,
    readonly turn: Turn,
    private readonly given: Tensors,
    private kept: LoopState,
  ) {}

  get state(): LoopState {
    const { optimizerState, reference, local } = this.kept;
    return { optimizerState, reference, local, memory: this.turn.memory };
  }

  /** The server's, and then the client's own. `attempt` counts from 0, and rises with each refill. */
  prompts(attempt = 0): TextRecord[] {
    const { turn } = this;
    const { parts, setup } = this.loop;
    const { prompts, privatePrompts } = setup.options;
    const count = turn.assigned ?? prompts;
    const own = parts.chooseOwn(turn, setup.job.public ? privatePrompts : count, turn.random.fork('prompts', attempt));
    return [...turn.offered.slice(attempt * count, (attempt + 1) * count), ...own];
  }

  /** Chooses prompts, samples and scores, until the batch is full. */
  async gather(): Promise<Group[]> {
    const { parts } = this.loop;
    const groups: Group[] = [];
    for (let [attempt, wanted] = [0, Infinity]; attempt <= parts.refills && groups.length < wanted; attempt++) {
      const records = this.prompts(attempt);
      wanted = Math.min(wanted, records.length);
      const fresh = await this.reward(await this.sample(records, attempt));
      groups.push(...fresh.filter(parts.keeps).slice(0, wanted - groups.length));
    }
    return groups;
  }

  /** `revise` may change the responses before anything is made of them. */
  async sample(records: readonly TextRecord[], attempt = 0, revise = async (drawn: readonly Drawn[]) => drawn) {
    const { turn, kept } = this;
    const sampled = await this.loop.parts.sample(
      turn,
      records,
      turn.random.fork('rollouts', attempt),
      this.loop.setup.options.groupSize,
    );
    const drawn = await revise(sampled);
    for (const { answer, entropy, finished } of drawn.flatMap(({ rollouts }) => rollouts)) {
      const amounts = { rollouts: 1, tokens: answer.length, entropy, truncated: Number(!finished) };
      for (const [name, amount] of Object.entries(amounts)) turn.count(name, amount);
    }
    if (!kept.reference) return drawn;
    const reference = await LoadedModel.load(turn.client.compute, turn.client.model, kept.reference);
    const scores = await reference.score(drawn.flatMap(({ rollouts }) => rollouts));
    return drawn.map((group) => ({
      ...group,
      rollouts: group.rollouts.map((rollout) => ({ ...rollout, reference: scores.shift()?.logProbs })),
    }));
  }

  async reward(drawn: readonly Drawn[]): Promise<Group[]> {
    const groups = await this.loop.parts.reward(this.turn, drawn);
    for (const group of groups) this.count(group);
    return groups;
  }

  /** Counts the rewards of one of the client's own groups. */
  count(group: Group): void {
    const ordinary = ordinaryRewards(group);
    const amounts = {
      reward: total(group.rewards),
      ordinaryReward: total(ordinary),
      ordinaryRollouts: ordinary.length,
    };
    for (const [name, amount] of Object.entries(amounts)) this.turn.count(name, amount);
  }

  /** A group's own advantages, unless an exchange has given it `others`. */
  judged(group: Group, others?: Judged): Judged {
    const { turn } = this;
    const { parts } = this.loop;
    const { experiences, rewards } = others ?? { ...group, experiences: parts.advantages(group, turn) };
    return { experiences: parts.reweigh(turn, group, experiences), rewards };
  }

  async #companions(): Promise<Record<string, Companion>> {
    const { parts, setup } = this.loop;
    const companions: Record<string, Companion> = {};
    for (const [name, { model, role }] of Object.entries(parts.companions)) {
      const held = { shared: this.given, local: this.kept.local, frozen: undefined }[role];
      const weights = held ? underPrefix(`${name}.`, held) : await startOf(setup.job, model);
      companions[name] = { model, weights, trains: role !== 'frozen' };
    }
    return companions;
  }

  /** Takes the round's steps, and returns the weights of the policy and of all that is shared with it. */
  async learn(groups: readonly Judged[]): Promise<Tensors> {
    const {
      turn,
      loop: { parts, setup },
    } = this;
    const trainer = await Trainer.create(turn.policy, {
      ...setup.job.train,
      ...this.kept,
      objective: objectiveOf(parts),
      companions: await this.#companions(),
    });
    const experiences = await parts.choose(turn, groups);
    for (const [update, batch] of parts.select(turn, experiences).entries()) {
      const share = 1 / sizeOf(parts.loss, batch);
      // With no advantage and no divergence a response has no gradient, so it counts in the mean without being run.
      const run = batch.filter(({ advantage, reference }) => advantage !== 0 || reference);
      const lessons = run.map((experience) => lessonOf(parts, experience, { update, share }));
      const { loss: _, ...amounts } = await trainer.update(lessons, (i, { eachEntropy, eachClipped = 0 }) =>
        parts.watch?.(turn, run[i], { entropy: eachEntropy, clipped: eachClipped }),
      );
      for (const [name, amount] of Object.entries(amounts)) turn.count(name, amount);
    }
    await parts.afterUpdate(turn, experiences);
    const trained = await trainer.weights();
    const local = pickBy(trained, (_, name) => !(name in this.given));
    this.kept = {
      ...this.kept,
      optimizerState: await trainer.optimizerState(),
      local: Object.keys(local).length ? local : undefined,
    };
    return Object.assign(
      pickBy(trained, (_, name) => name in this.given),
      ...Object.entries(turn.shared).map(([part, weights]) => withPrefix(sharedPrefix(part), weights)),
    );
  }
}

/** What a loss averages over. */
export const sizeOf = ({ per }: Loss, experiences: readonly Experience[]) =>
  per === 'rollout' ? experiences.length : total(experiences.map(({ answer }) => answer.length));
