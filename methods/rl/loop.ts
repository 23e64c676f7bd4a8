import { inOrder } from '../../datasets/batches.js';
import type { TextRecord } from '../../datasets/texts.js';
import { LoadedModel } from '../../models/language/loaded.js';
import { type Companion, type Objective, Trainer } from '../../models/language/trainer.js';
import { SeededRandom } from '../../shared/random.js';
import { mapValues, pickBy, range, total, underPrefix } from '../../shared/records.js';
import type { Tensors } from '../../shared/tensor.js';
import { judge } from '../common/judging.js';
import { respond, startOf, warmUp } from '../common/texts.js';
import type { Client, Language, Setup } from '../contract.js';
import { groupRelative } from './advantages.js';
import type { LoopOptions } from './options.js';
import type { Drawn, Experience, Group, Loss, Memory, Parts, Totals, Turn } from './parts.js';

export type LoopSetup = Setup<LoopOptions & { prompts: number; kl: number }, Language>;

/** What a client keeps for the loop. */
export interface LoopState {
  readonly optimizerState?: Tensors;
  /** The weights that it began with, if the loss has a use for them. */
  readonly reference?: Tensors;
  /** The weights of the companions that stay here. */
  readonly local?: Tensors;
  readonly memory?: Memory;
}

function defaultParts({ job, options, verifier }: LoopSetup): Omit<Parts, 'loss'> {
  const { prompts, privatePrompts, groupSize } = options;
  return {
    choosePrompts({ client: { data }, offered, random }, attempt) {
      const own = random.fork('prompts', attempt).sample(data.train.records, job.public ? privatePrompts : prompts);
      return [...offered.slice(attempt * prompts, (attempt + 1) * prompts), ...own];
    },
    sample: ({ policy }, records, random) => respond(policy, records, { count: groupSize, ...job.sampling, random }),
    async reward({ client }, drawn) {
      const rewards = await judge(verifier, drawn, client.warn);
      return drawn.map((group, i) => ({ ...group, rewards: rewards[i] }));
    },
    keeps: () => true,
    refills: 0,
    advantages: groupRelative,
    select: (_, experiences) =>
      range(job.train.epochs).flatMap(() =>
        Array.from(inOrder(experiences.length, job.train.batchSize), (rows) => rows.map((row) => experiences[row])),
      ),
    async afterUpdate() {},
    companions: {},
    totals: [],
    review: () => ({}),
    remember: (notes) => notes,
  };
}

const objectiveOf =
  (loss: Loss): Objective =>
  (scores, columns, companions) => {
    const { terms, ...amounts } = loss.terms(scores, columns, companions);
    return { ...mapValues(amounts, (each) => each.sum()), loss: terms.mul(columns.share).sum().neg() };
  };

/** The client's side of reinforcement learning. A method picks its parts, and says what travels between the stages. */
export class Loop {
  readonly parts: Parts;

  constructor(
    readonly setup: LoopSetup,
    parts: Pick<Parts, 'loss'> & Partial<Parts>,
  ) {
    this.parts = { ...defaultParts(setup), ...parts };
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
    given: Partial<Pick<Turn, 'offered' | 'notes'>> = {},
  ) {
    const { job, options } = this.setup;
    const totals: Record<string, number> = {};
    const turn: Turn = {
      client,
      policy: await LoadedModel.load(client.compute, client.model, weights),
      random: new SeededRandom(job.seed, client.round, client.id, 'loop'),
      offered: [],
      notes: {},
      memory: client.state?.memory ?? {},
      count(name, amount) {
        totals[name] = (totals[name] ?? 0) + amount;
      },
      ...given,
    };
    const reference = options.kl > 0 ? (client.state?.reference ?? weights) : undefined;
    return new Stages(this, turn, totals, weights, { ...client.state, reference });
  }
}

/** One client's way through one round. */
export class Stages {
  constructor(
    private readonly loop: Loop,
    readonly turn: Turn,
    readonly totals: Totals,
    private readonly given: Tensors,
    private kept: LoopState,
  ) {}

  get state(): LoopState {
    const { optimizerState, reference, local } = this.kept;
    return { optimizerState, reference, local, memory: this.turn.memory };
  }

  /** Chooses prompts, samples and scores, until the batch is full. */
  async gather(): Promise<Group[]> {
    const {
      turn,
      loop: { parts },
    } = this;
    const groups: Group[] = [];
    for (let [attempt, wanted] = [0, Infinity]; attempt <= parts.refills && groups.length < wanted; attempt++) {
      const records = parts.choosePrompts(turn, attempt);
      wanted = Math.min(wanted, records.length);
      const fresh = await this.reward(await this.sample(records, attempt));
      groups.push(...fresh.filter(parts.keeps).slice(0, wanted - groups.length));
    }
    return groups;
  }

  async sample(records: readonly TextRecord[], attempt = 0) {
    const { turn, kept } = this;
    const drawn = await this.loop.parts.sample(turn, records, turn.random.fork('rollouts', attempt));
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
    for (const { rewards } of groups) this.turn.count('reward', total(rewards));
    return groups;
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

  /** Takes the round's steps, and returns the weights of the policy and of its shared companions. */
  async learn(experiences: readonly Experience[]): Promise<Tensors> {
    const {
      turn,
      loop: { parts, setup },
    } = this;
    const trainer = await Trainer.create(turn.policy, {
      ...setup.job.train,
      ...this.kept,
      objective: objectiveOf(parts.loss),
      companions: await this.#companions(),
    });
    for (const [update, batch] of parts.select(turn, experiences).entries()) {
      const share = 1 / sizeOf(parts.loss, batch);
      // With no advantage and no divergence a response has no gradient, so it counts in the mean without being run.
      const lessons = batch
        .filter(({ advantage, reference }) => advantage !== 0 || reference)
        .map(({ prompt, answer, advantage, logProbs: old, reference = old, columns }) => ({
          prompt,
          answer,
          columns: { ...columns, advantage, old, reference, update, share },
        }));
      const { loss: _, ...amounts } = await trainer.update(lessons);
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
    return pickBy(trained, (_, name) => name in this.given);
  }
}

/** What a loss averages over. */
export const sizeOf = ({ per }: Loss, experiences: readonly Experience[]) =>
  per === 'rollout' ? experiences.length : total(experiences.map(({ answer }) => answer.length));
