import type { TextRecord } from '../../../datasets/text-records.js';
import { initialLanguageWeights } from '../../../domains/language/weights.js';
import { LoadedModel } from '../../../models/language/loaded-model.js';
import { type Companion, Trainer } from '../../../models/language/trainer.js';
import { applyLrSchedule } from '../../../models/training/settings.js';
import { total } from '../../../shared/math.js';
import { pickBy, selectByPrefix, withPrefix } from '../../../shared/objects.js';
import type { Tensors } from '../../../shared/tensor/tensor.js';
import { sampledRewards } from './advantages.js';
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
} from './hooks.js';
import { createPolicyLoss, toTrainingExample } from './training-examples.js';

/** What the loop keeps on a client between rounds. Clients store these keys. */
export interface RlClientState {
  readonly optimizerState?: Tensors;
  /** The reference model: the weights that the client first trained from. It is kept only if `kl` is above 0. */
  readonly reference?: Tensors;
  /** The weights of the companions whose role is `local`. */
  readonly local?: Tensors;
  readonly memory?: HookMemory;
}

/** The prefix under which an entry of `RlHooks.sharedWeights` travels with a policy's weights. */
export const sharedWeightsPrefix = (hookName: string) => `shared.${hookName}.`;

/** The steps of one round on one client. */
export class RlRound {
  constructor(
    private readonly loop: { readonly hooks: RlHooks; readonly setup: RlSetup },
    readonly context: RolloutContext,
    private readonly initialWeights: Tensors,
    private clientState: RlClientState,
  ) {}

  /** What the task must return as its `state`. */
  get state(): RlClientState {
    const { optimizerState, reference, local } = this.clientState;
    return { optimizerState, reference, local, memory: this.context.memory };
  }

  /** The public prompts, and then the client's own. `attempt` counts the resamples so far. */
  selectPrompts(attempt = 0): TextRecord[] {
    const { context } = this;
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

  /** Selects prompts, samples and scores, and repeats that to replace the groups that `filterGroup` drops. */
  async collectRollouts(): Promise<RewardedGroup[]> {
    const { hooks } = this.loop;
    const groups: RewardedGroup[] = [];
    let targetCount = Infinity;
    for (let attempt = 0; attempt <= hooks.maxResamples && groups.length < targetCount; attempt++) {
      const records = this.selectPrompts(attempt);
      targetCount = Math.min(targetCount, records.length);
      const newGroups = await this.scoreRollouts(await this.sampleRollouts(records, attempt));
      groups.push(...newGroups.filter(hooks.filterGroup).slice(0, targetCount - groups.length));
    }
    return groups;
  }

  /** `revise` may change the responses before they are counted, or scored by the reference model. */
  async sampleRollouts(
    records: readonly TextRecord[],
    attempt = 0,
    revise = async (rolloutGroups: readonly RolloutGroup[]) => rolloutGroups,
  ) {
    const { context, clientState } = this;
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
    const groups = await this.loop.hooks.scoreRollouts(this.context, rolloutGroups);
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
    for (const [name, amount] of Object.entries(increments)) this.context.increment(name, amount);
  }

  /** A method that exchanges rollouts passes its own advantages as `pooled`, which are then only reweighted. */
  computeAdvantages(group: RewardedGroup, pooled?: AdvantageGroup): AdvantageGroup {
    const { context } = this;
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

  /** Takes the round's optimiser steps. Returns the weights of the policy, the shared companions and `sharedWeights`. */
  async updatePolicy(groups: readonly AdvantageGroup[]): Promise<Tensors> {
    const { context } = this;
    const { hooks, setup } = this.loop;
    const trainer = await Trainer.create(context.policy, {
      ...applyLrSchedule(setup.job, context.client.round),
      ...this.clientState,
      computeLoss: createPolicyLoss(hooks),
      companions: await this.#loadCompanions(),
    });
    const experiences = await hooks.selectExperiences(context, groups);
    const minibatches = hooks.makeMinibatches(context, experiences);
    for (const [update, batch] of minibatches.entries()) {
      const lossScale = 1 / countLossUnits(hooks.loss, batch);
      // With no advantage and no divergence a response has no gradient, so it counts in the mean without being run.
      const active = batch.filter(({ advantage, reference }) => advantage !== 0 || reference);
      const examples = active.map((experience) => toTrainingExample(hooks, experience, { update, lossScale }));
      const { loss: _, ...increments } = await trainer.update(examples, (i, { eachEntropy, eachClipped = 0 }) =>
        hooks.onExperience?.(context, active[i], { entropy: eachEntropy, clipped: eachClipped }),
      );
      for (const [name, amount] of Object.entries(increments)) context.increment(name, amount);
      context.client.compute.onProgress?.({ step: update + 1, steps: minibatches.length });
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

/** The number of responses or tokens that the loss is divided by. */
export const countLossUnits = ({ per }: PolicyLoss, experiences: readonly Experience[]) =>
  per === 'rollout' ? experiences.length : total(experiences.map(({ answer }) => answer.length));
