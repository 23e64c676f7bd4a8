import type { TextExamples, TextRecord } from '../../../datasets/text-records.js';
import type { Client, Federation, Language, Metrics, Setup } from '../../../federation/contract.js';
import type { Tensor } from '../../../kernels/graph/tensor.js';
import type { Traced } from '../../../kernels/graph/trace.js';
import type { LoadedModel } from '../../../models/language/loaded-model.js';
import type { LanguageModel } from '../../../models/language/model.js';
import type { Sequence } from '../../../models/language/packing.js';
import type { Sample } from '../../../models/language/sampling.js';
import type { Scores } from '../../../models/language/scoring.js';
import type { LossColumns } from '../../../models/language/trainer.js';
import type { SeededRandom } from '../../../shared/random/seeded.js';
import type { TensorSpecs, Tensors } from '../../../shared/tensor/tensor.js';
import type { RlOptions } from './options.js';

/** One response to one prompt. */
export interface Rollout extends Sequence, Readonly<Omit<Sample, 'answer'>> {
  readonly text: string;
  /** True if it came from a search, and not from ordinary sampling. */
  readonly searched?: boolean;
  /** The position of a token that the model did not choose. The loss leaves it out. */
  readonly forced?: number;
  /** Each token's log-probability under the reference model. It is present only if `kl` is above 0. */
  readonly reference?: readonly number[];
}

/** The responses to one prompt. */
export interface RolloutGroup {
  readonly record: TextRecord;
  readonly rollouts: readonly Rollout[];
}

/** The responses to one prompt, with a reward for each. */
export interface RewardedGroup extends RolloutGroup {
  readonly rewards: readonly number[];
}

/** A response with its advantage, ready for the loss. `columns` holds any other inputs that the loss reads. */
export interface Experience
  extends Sequence,
    Pick<Rollout, 'logProbs' | 'reference' | 'forced'>,
    Partial<Pick<Rollout, 'entropy' | 'finished'>> {
  readonly advantage: number;
  readonly columns?: LossColumns;
}

/** The experiences of one prompt, with the reward of each. */
export interface AdvantageGroup {
  readonly experiences: readonly Experience[];
  readonly rewards: readonly number[];
}

/** Numbers that the server computes after a round, and sends to every client in the next. */
export type BroadcastStats = Readonly<Record<string, readonly number[]>>;

/** Named totals: on a client, of its round so far, and on the server, over all clients. */
export type Counters = Readonly<Record<string, number>>;

/** Plain data that hooks keep on a client between rounds. Each extension uses keys of its own. */
export type HookMemory = Record<string, unknown>;

/** What the client's hooks see of one round. */
export interface RolloutContext {
  readonly client: Client<unknown, Language>;
  readonly policy: LoadedModel;
  /** Keyed by seed, round and client, but not by task, so that different methods make the same draws. */
  readonly random: SeededRandom;
  /** The public prompts that the server drew for this round. */
  readonly publicPrompts: readonly TextRecord[];
  /** Change it in place. It never leaves the client. */
  readonly memory: HookMemory;
  /** The current values of `RlHooks.sharedWeights`, under the same names. Replace an entry to update it. */
  readonly sharedWeights: Record<string, Tensors>;
  /** What `updateBroadcast` last returned on the server. */
  readonly broadcast: BroadcastStats;
  /** The number of prompts that the server assigned to this client. */
  readonly assignedCount?: number;
  readonly counters: Counters;
  /** Adds to a counter. The loop's own counters and those in `counterNames` go to the server. */
  increment(name: string, amount: number): void;
}

/** A method's setup, after `applyPreset` has filled in its options. */
export type RlSetup = Setup<RlOptions & { prompts: number; kl: number }, Language>;

/** What the server's hooks select prompts and clients by. */
export interface SelectionContext {
  /** What `updateBeliefs` returned in the last round. It is undefined in round 1, and never leaves the server. */
  readonly beliefs: unknown;
  readonly random: SeededRandom;
  report(metrics: Metrics): void;
}

/** The total reward and the number of ordinary samples. Searched responses are not counted. */
export interface SuccessCounts {
  readonly successes: number;
  readonly trials: number;
}

/** The objective of a policy update, which maximises the sum of `terms` over a minibatch. */
export interface PolicyLoss {
  /** Whether that sum is divided by the number of responses or of tokens. */
  readonly per: 'rollout' | 'token';
  /** True if the loss has no importance ratio, and so holds only for rollouts of the current weights. */
  readonly onPolicy?: boolean;
  /**
   * Returns `terms` and any amounts to add to counters, each of shape [sequences]. `columns` has an experience's own
   * columns, `advantage`, `old` (the log-probabilities at sampling), `reference`, and `update` (the number of steps so
   * far in this round).
   */
  terms(
    scores: Scores,
    columns: Traced,
    companions: Readonly<Record<string, Scores>>,
  ): Traced & { readonly terms: Tensor };
}

/** The hooks that run on the server, in the order in which they run. */
export interface RlServerHooks {
  /** Chooses who trains in this round, and on how many prompts. By default the whole cohort takes `prompts` each. */
  assignPrompts?(
    selection: SelectionContext,
    cohort: readonly string[],
  ): {
    readonly promptCounts: ReadonlyMap<string, number>;
    /** Takes the results of the clients whose replies were accepted. Returns plain data. */
    updateBeliefs(results: readonly (SuccessCounts & { readonly client: string })[]): unknown;
  };
  /** Draws the round's prompts from the job's public pool. */
  selectPublicPrompts(
    selection: SelectionContext & { readonly pool: TextExamples },
    count: number,
  ): {
    readonly records: readonly TextRecord[];
    /** Takes a result for each record. It is called only by a method whose server verifies the responses. */
    updateBeliefs?(results: readonly SuccessCounts[]): unknown;
  };
  /** The metrics to report after a round. `broadcast` is what the clients were sent in that round. */
  serverMetrics(counters: Counters, federation: Pick<Federation, 'round' | 'warn'>, broadcast: BroadcastStats): Metrics;
  /** What to send to the clients in the next round. */
  updateBroadcast(broadcast: BroadcastStats, counters: Counters): BroadcastStats;
}

/** The hooks that run on a client, in the order in which they run. */
export interface RlClientHooks {
  /** Draws prompts from the client's own data. */
  selectPrivatePrompts(context: RolloutContext, count: number, random: SeededRandom): readonly TextRecord[];
  /** Generates `count` responses to each record. The last `searchedPerGroup` of them are not ordinary samples. */
  sampleRollouts(
    context: RolloutContext,
    records: readonly TextRecord[],
    random: SeededRandom,
    count: number,
  ): Promise<RolloutGroup[]>;
  /** By default the rewards are the verifier's. */
  scoreRollouts(context: RolloutContext, groups: readonly RolloutGroup[]): Promise<RewardedGroup[]>;
  /** Returns false to drop a group. New prompts replace dropped groups, up to `maxResamples` times. */
  filterGroup(group: RewardedGroup): boolean;
  /** By default rewards are standardised within the group, as in GRPO. */
  computeAdvantages(group: RewardedGroup, context: RolloutContext): Experience[];
  /** `group` is the client's own. If the method exchanges rollouts, `experiences` includes those of its peers. */
  reweightAdvantages(
    context: RolloutContext,
    group: RewardedGroup,
    experiences: readonly Experience[],
  ): readonly Experience[];
  /** Chooses what to train on. By default, all of this round's experiences. */
  selectExperiences(context: RolloutContext, groups: readonly AdvantageGroup[]): Promise<readonly Experience[]>;
  /** Each minibatch makes one step of the optimiser. */
  makeMinibatches(context: RolloutContext, experiences: readonly Experience[]): (readonly Experience[])[];
  readonly loss: PolicyLoss;
  /** Called for each experience in a step, with its entropy per token and the fraction of its ratios that were clipped. */
  onExperience?(context: RolloutContext, experience: Experience, metrics: { entropy: number; clipped: number }): void;
  /** Called after the round's last step. */
  afterUpdate(context: RolloutContext, experiences: readonly Experience[]): Promise<void>;
}

/** What both sides must know of the hooks, because it shapes the requests, the replies or the checks of them. */
export interface RlDeclarations {
  /** How many responses in each group come from a search. */
  readonly searchedPerGroup: number;
  /** Whether rewards come from the verifier. They then lie in 0..1, and every record needs a reference. */
  readonly usesVerifier: boolean;
  readonly maxResamples: number;
  /**
   * Other models whose scores of the policy's responses the loss reads. A `shared` one is trained and averaged like
   * the policy, and a `local` one is trained and stays on its client.
   */
  readonly companions: Readonly<
    Record<string, { readonly model: LanguageModel; readonly role: 'frozen' | 'shared' | 'local' }>
  >;
  /** Named sets of weights that a hook trains by itself, and that the server averages with each policy's. */
  readonly sharedWeights: Readonly<
    Record<
      string,
      { specs(policy: LanguageModel): TensorSpecs; initialWeights(policy: LanguageModel): Promise<Tensors> }
    >
  >;
  /** The counters that hooks increment, beside the loop's own. The server refuses a total below 0. */
  readonly counterNames: readonly string[];
}

/** Every replaceable part of the RL loop. */
export interface RlHooks extends RlServerHooks, RlClientHooks, RlDeclarations {}

/** What a method gives the loop: a loss, and any hooks whose defaults it replaces. */
export type RlMethodHooks = Pick<RlHooks, 'loss'> & Partial<RlHooks>;

/**
 * Replaces some hooks, and may call those that it replaces. `averaged` is false under a method such as HACPO, whose
 * clients keep models of their own.
 */
export type RlExtension = (hooks: RlHooks, setup: RlSetup & { readonly averaged: boolean }) => Partial<RlHooks>;
