import { sequentialBatches } from '../../../datasets/batches.js';
import type { TextRecord } from '../../../datasets/text-records.js';
import { generateRollouts } from '../../../domains/language/generation.js';
import { fitWarmStart } from '../../../domains/language/supervised.js';
import { computeRewards } from '../../../domains/language/verifier-rewards.js';
import { initialLanguageWeights } from '../../../domains/language/weights.js';
import type { Client, Federation, Language } from '../../../federation/contract.js';
import { LoadedModel } from '../../../models/language/loaded-model.js';
import { type Companion, Trainer } from '../../../models/language/trainer.js';
import { range, total } from '../../../shared/math.js';
import { mapValues, pickBy, selectByPrefix, withPrefix } from '../../../shared/objects.js';
import { SeededRandom } from '../../../shared/random/seeded.js';
import type { Tensors } from '../../../shared/tensor/tensor.js';
import { groupRelativeAdvantages, sampledRewards } from './advantages.js';
import { createExtensions, type ExtensibleOptions } from './extensions.js';
import type {
  AdvantageGroup,
  Experience,
  HookMemory,
  PolicyLoss,
  RewardedGroup,
  RlHooks,
  RlSetup,
  RolloutContext,
  RolloutGroup,
  SelectionContext,
} from './hooks.js';
import { createObjective, toTrainingExample } from './training-examples.js';

/** What a client keeps for the loop. */
export interface RlClientState {
  readonly optimizerState?: Tensors;
  /** The weights that it began with, if the loss has a use for them. */
  readonly reference?: Tensors;
  /** The weights of the companions that stay here. */
  readonly local?: Tensors;
  readonly memory?: HookMemory;
}

/** What the names of one of `Parts.shared` begin with, among a policy's. */
export const sharedWeightsPrefix = (hookName: string) => `shared.${hookName}.`;

function defaultHooks({ job, verifier }: RlSetup): Omit<RlHooks, 'loss'> {
  return {
    selectPublicPrompts: ({ pool, random }, count) => ({ records: random.sample(pool.records, count) }),
    selectPrivatePrompts: ({ client }, count, random) => random.sample(client.data.train.records, count),
    sampleRollouts: ({ policy }, records, random, count) =>
      generateRollouts(policy, records, { count, ...job.sampling, random }),
    searchedPerGroup: 0,
    async scoreRollouts({ client }, rolloutGroups) {
      const rewards = await computeRewards(verifier, rolloutGroups, client);
      return rolloutGroups.map((group, i) => ({ ...group, rewards: rewards[i] }));
    },
    usesVerifier: true,
    filterGroup: () => true,
    maxResamples: 0,
    computeAdvantages: groupRelativeAdvantages,
    reweightAdvantages: (_context, _group, experiences) => experiences,
    selectExperiences: async (_, groups) => groups.flatMap(({ experiences }) => experiences),
    makeMinibatches: (_, experiences) =>
      range(job.train.epochs).flatMap(() =>
        Array.from(sequentialBatches(experiences.length, job.train.batchSize), (rows) =>
          rows.map((row) => experiences[row]),
        ),
      ),
    async afterUpdate() {},
    companions: {},
    sharedWeights: {},
    counterNames: [],
    serverMetrics: () => ({}),
    updateBroadcast: (notes) => notes,
  };
}

export const createSelectionContext = (
  federation: Federation<Language>,
  beliefs: unknown,
  randomLabel: string,
): SelectionContext => ({
  beliefs,
  random: federation.random.fork(randomLabel),
  report: (metrics) => federation.report(metrics),
});

/** The client's side of reinforcement learning. A method picks its parts, and says what travels between the stages. */
export class RlLoop {
  readonly hooks: RlHooks;

  /** `averaged` is false if clients keep models of their own. */
  constructor(
    readonly setup: RlSetup,
    overrides: Pick<RlHooks, 'loss'> & Partial<RlHooks>,
    averaged = true,
  ) {
    const extensions = createExtensions(setup.options as Partial<ExtensibleOptions>);
    const base = { ...defaultHooks(setup), ...overrides };
    const counterNames = extensions.length
      ? [...base.counterNames, 'ordinaryReward', 'ordinaryRollouts']
      : base.counterNames;
    this.hooks = { ...base, counterNames };
    for (const extend of extensions) this.hooks = { ...this.hooks, ...extend(this.hooks, { ...setup, averaged }) };
  }

  /** The server's draw of public prompts, if the job has any. */
  selectPublicPrompts(
    federation: Federation<Language>,
    beliefs: unknown,
    count: number,
  ): ReturnType<RlHooks['selectPublicPrompts']> {
    const { public: pool } = federation;
    return pool
      ? this.hooks.selectPublicPrompts({ ...createSelectionContext(federation, beliefs, 'prompts'), pool }, count)
      : { records: [] };
  }

  /** Supervised training on the client's own answers, if the job asks for it. A model that is never right learns nothing. */
  async warmStart({ compute, model, data, id }: Client<unknown, Language>, weights: Tensors): Promise<Tensors> {
    const { seed, train } = this.setup.job;
    if (!train.warmStart) return weights;
    const random = new SeededRandom(seed, id, 'warm start');
    return {
      ...weights,
      ...(await fitWarmStart({ compute, model, data: data.train, weights, random }, train.warmStart)),
    };
  }

  async beginRound(
    client: Client<RlClientState, Language>,
    weights: Tensors,
    overrides: Partial<Pick<RolloutContext, 'publicPrompts' | 'broadcast' | 'assignedCount' | 'counters'>> = {},
  ) {
    const { job, options } = this.setup;
    const counters: Record<string, number> = { ...overrides.counters };
    const context: RolloutContext = {
      client,
      policy: await LoadedModel.load(client.compute, client.model, weights),
      random: new SeededRandom(job.seed, client.round, client.id, 'loop'),
      publicPrompts: [],
      sharedWeights: mapValues(this.hooks.sharedWeights, (_, hookName) =>
        selectByPrefix(sharedWeightsPrefix(hookName), weights),
      ),
      broadcast: {},
      memory: client.state?.memory ?? {},
      increment(name, amount) {
        counters[name] = (counters[name] ?? 0) + amount;
      },
      ...overrides,
      counters,
    };
    const reference = options.kl > 0 ? (client.state?.reference ?? weights) : undefined;
    return new RlRound(this, context, weights, { ...client.state, reference });
  }
}

/** One client's way through one round. */
export class RlRound {
  constructor(
    private readonly loop: RlLoop,
    readonly turn: RolloutContext,
    private readonly initialWeights: Tensors,
    private clientState: RlClientState,
  ) {}

  get state(): RlClientState {
    const { optimizerState, reference, local } = this.clientState;
    return { optimizerState, reference, local, memory: this.turn.memory };
  }

  /** The server's, and then the client's own. `attempt` counts from 0, and rises with each refill. */
  selectPrompts(attempt = 0): TextRecord[] {
    const { turn: context } = this;
    const { hooks, setup } = this.loop;
    const { prompts, privatePrompts } = setup.options;
    const count = context.assignedCount ?? prompts;
    const privateRecords = hooks.selectPrivatePrompts(
      context,
      setup.job.public ? privatePrompts : count,
      context.random.fork('prompts', attempt),
    );
    return [...context.publicPrompts.slice(attempt * count, (attempt + 1) * count), ...privateRecords];
  }

  /** Chooses prompts, samples and scores, until the batch is full. */
  async collectRollouts(): Promise<RewardedGroup[]> {
    const { hooks } = this.loop;
    const groups: RewardedGroup[] = [];
    for (
      let [attempt, targetCount] = [0, Infinity];
      attempt <= hooks.maxResamples && groups.length < targetCount;
      attempt++
    ) {
      const records = this.selectPrompts(attempt);
      targetCount = Math.min(targetCount, records.length);
      const newGroups = await this.scoreRollouts(await this.sampleRollouts(records, attempt));
      groups.push(...newGroups.filter(hooks.filterGroup).slice(0, targetCount - groups.length));
    }
    return groups;
  }

  /** `revise` may change the responses before anything is made of them. */
  async sampleRollouts(
    records: readonly TextRecord[],
    attempt = 0,
    revise = async (rolloutGroups: readonly RolloutGroup[]) => rolloutGroups,
  ) {
    const { turn: context, clientState } = this;
    const sampled = await this.loop.hooks.sampleRollouts(
      context,
      records,
      context.random.fork('rollouts', attempt),
      this.loop.setup.options.groupSize,
    );
    const rolloutGroups = await revise(sampled);
    for (const { answer, entropy, finished } of rolloutGroups.flatMap(({ rollouts }) => rollouts)) {
      const increments = { rollouts: 1, tokens: answer.length, entropy, truncated: Number(!finished) };
      for (const [name, amount] of Object.entries(increments)) context.increment(name, amount);
    }
    if (!clientState.reference) return rolloutGroups;
    const reference = await LoadedModel.load(context.client.compute, context.client.model, clientState.reference);
    const scores = await reference.score(rolloutGroups.flatMap(({ rollouts }) => rollouts));
    return rolloutGroups.map((group) => ({
      ...group,
      rollouts: group.rollouts.map((rollout) => ({ ...rollout, reference: scores.shift()?.logProbs })),
    }));
  }

  async scoreRollouts(rolloutGroups: readonly RolloutGroup[]): Promise<RewardedGroup[]> {
    const groups = await this.loop.hooks.scoreRollouts(this.turn, rolloutGroups);
    for (const group of groups) this.countRewards(group);
    return groups;
  }

  /** Counts the rewards of one of the client's own groups. */
  countRewards(group: RewardedGroup): void {
    const ordinary = sampledRewards(group);
    const increments = {
      reward: total(group.rewards),
      ordinaryReward: total(ordinary),
      ordinaryRollouts: ordinary.length,
    };
    for (const [name, amount] of Object.entries(increments)) this.turn.increment(name, amount);
  }

  /** A group's own advantages, unless an exchange has given it `pooled`. */
  computeAdvantages(group: RewardedGroup, pooled?: AdvantageGroup): AdvantageGroup {
    const { turn: context } = this;
    const { hooks } = this.loop;
    const { experiences, rewards } = pooled ?? { ...group, experiences: hooks.computeAdvantages(group, context) };
    return { experiences: hooks.reweightAdvantages(context, group, experiences), rewards };
  }

  async #loadCompanions(): Promise<Record<string, Companion>> {
    const { hooks, setup } = this.loop;
    const companions: Record<string, Companion> = {};
    for (const [name, { model, role }] of Object.entries(hooks.companions)) {
      const storedWeights = { shared: this.initialWeights, local: this.clientState.local, frozen: undefined }[role];
      const weights = storedWeights
        ? selectByPrefix(`${name}.`, storedWeights)
        : await initialLanguageWeights(setup.job, model);
      companions[name] = { model, weights, trains: role !== 'frozen' };
    }
    return companions;
  }

  /** Takes the round's steps, and returns the weights of the policy and of all that is shared with it. */
  async updatePolicy(groups: readonly AdvantageGroup[]): Promise<Tensors> {
    const {
      turn: context,
      loop: { hooks, setup },
    } = this;
    const trainer = await Trainer.create(context.policy, {
      ...setup.job.train,
      ...this.clientState,
      objective: createObjective(hooks),
      companions: await this.#loadCompanions(),
    });
    const experiences = await hooks.selectExperiences(context, groups);
    for (const [update, batch] of hooks.makeMinibatches(context, experiences).entries()) {
      const lossScale = 1 / countLossUnits(hooks.loss, batch);
      // With no advantage and no divergence a response has no gradient, so it counts in the mean without being run.
      const active = batch.filter(({ advantage, reference }) => advantage !== 0 || reference);
      const examples = active.map((experience) => toTrainingExample(hooks, experience, { update, share: lossScale }));
      const { loss: _, ...increments } = await trainer.update(examples, (i, { eachEntropy, eachClipped = 0 }) =>
        hooks.onExperience?.(context, active[i], { entropy: eachEntropy, clipped: eachClipped }),
      );
      for (const [name, amount] of Object.entries(increments)) context.increment(name, amount);
    }
    await hooks.afterUpdate(context, experiences);
    const trained = await trainer.weights();
    const local = pickBy(trained, (_, name) => !(name in this.initialWeights));
    this.clientState = {
      ...this.clientState,
      optimizerState: await trainer.optimizerState(),
      local: Object.keys(local).length ? local : undefined,
    };
    return Object.assign(
      pickBy(trained, (_, name) => name in this.initialWeights),
      ...Object.entries(context.sharedWeights).map(([hookName, weights]) =>
        withPrefix(sharedWeightsPrefix(hookName), weights),
      ),
    );
  }
}

/** What a loss averages over. */
export const countLossUnits = ({ per }: PolicyLoss, experiences: readonly Experience[]) =>
  per === 'rollout' ? experiences.length : total(experiences.map(({ answer }) => answer.length));
