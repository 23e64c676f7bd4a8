import { sequentialBatches } from '../../../datasets/batches.js';
import { generateRollouts } from '../../../domains/language/generation.js';
import { fitWarmStart } from '../../../domains/language/supervised.js';
import { computeRewards } from '../../../domains/language/verifier-rewards.js';
import type { Client, ExtensionPoint, Federation, Language } from '../../../federation/contract.js';
import { LoadedModel } from '../../../models/language/loaded-model.js';
import { mergeAccumulatedBatches } from '../../../models/training/settings.js';
import { range } from '../../../shared/math.js';
import { mapValues, selectByPrefix } from '../../../shared/objects.js';
import { SeededRandom } from '../../../shared/random/seeded.js';
import { SettingError } from '../../../shared/settings.js';
import type { Tensors } from '../../../shared/tensor/tensor.js';
import { createNamedExtensions } from '../named-extensions.js';
import { groupRelativeAdvantages } from './advantages.js';
import { checkExtensionHooks, checkMethodHooks } from './hook-checks.js';
import type { RlExtension, RlHooks, RlMethodHooks, RlSetup, RolloutContext, SelectionContext } from './hooks.js';
import { rlOptions } from './options.js';
import { type RlClientState, RlRound, sharedWeightsPrefix } from './round.js';

/** A method that is built on the RL loop names this as its `extensionPoint`, and an extension of it as `extends`. */
export const rlExtensionPoint: ExtensionPoint<RlExtension> = { name: 'rl', options: rlOptions };

function createDefaultHooks({ job, verifier }: RlSetup): Omit<RlHooks, 'loss'> {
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
        Array.from(sequentialBatches(experiences.length, mergeAccumulatedBatches(job.train).batchSize), (rows) =>
          rows.map((row) => experiences[row]),
        ),
      ),
    async afterUpdate() {},
    companions: {},
    sharedWeights: {},
    counterNames: [],
    serverMetrics: () => ({}),
    updateBroadcast: (broadcast) => broadcast,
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

/**
 * The RL loop with its hooks: the defaults, then the method's, then those of the job's extensions. `rlAveraging` runs it
 * in the usual way. A method that exchanges something other than weights drives the steps of an `RlRound` itself.
 */
export class RlLoop {
  readonly hooks: RlHooks;

  /** `averaged` is false if clients keep models of their own. */
  constructor(
    readonly setup: RlSetup,
    methodHooks: RlMethodHooks,
    { averaged = true }: { averaged?: boolean } = {},
  ) {
    checkMethodHooks(methodHooks, setup.job.method.name);
    const extensions = createNamedExtensions(setup, rlExtensionPoint);
    const base = { ...createDefaultHooks(setup), ...methodHooks };
    // Only extensions read these two on the server, so a plain method's replies leave them out.
    const counterNames = extensions.length
      ? [...base.counterNames, 'ordinaryReward', 'ordinaryRollouts']
      : base.counterNames;
    this.hooks = { ...base, counterNames };
    for (const { name, extend } of extensions) {
      const replaced = extend(this.hooks, { ...setup, averaged });
      checkExtensionHooks(replaced, name);
      this.hooks = { ...this.hooks, ...replaced };
    }
  }

  /** Runs on the server. Gives no records if the job has no public pool. */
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

  /** Runs `train.warmStart`: supervised steps on the client's own answers. A policy that is never right gets no signal. */
  async warmStart({ compute, model, data, id }: Client<unknown, Language>, weights: Tensors): Promise<Tensors> {
    const { seed, train } = this.setup.job;
    if (!train.warmStart) return weights;
    if (data.train.records.every(({ answer }) => answer === undefined))
      throw new SettingError(
        ['train', 'warmStart'],
        "it learns from a client's answers, and this client's records have none.",
      );
    const random = new SeededRandom(seed, id, 'warm start');
    return {
      ...weights,
      ...(await fitWarmStart({ compute, model, data: data.train, weights, random }, train.warmStart)),
    };
  }

  /** Loads the policy on a client. `overrides` holds what the server sent, and counters from an earlier task. */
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
