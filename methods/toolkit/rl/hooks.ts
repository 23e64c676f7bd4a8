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
  /** It came from a search, and not from ordinary sampling. */
  readonly searched?: boolean;
  /** The place of a token that the model did not choose, and that the loss leaves out. */
  readonly forced?: number;
  /** Each token's log-probability under the model that the client began with, if the loss has a use for that. */
  readonly reference?: readonly number[];
}

export interface RolloutGroup {
  readonly record: TextRecord;
  readonly rollouts: readonly Rollout[];
}

/** The responses to one prompt, which are judged against each other. */
export interface RewardedGroup extends RolloutGroup {
  readonly rewards: readonly number[];
}

/** A response as the loss takes it. `columns` holds whatever else the loss reads. */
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

/** What the server tells every client, from one round to the next. */
export type BroadcastStats = Readonly<Record<string, readonly number[]>>;

/** Sums over a round's clients, by name. */
export type Counters = Readonly<Record<string, number>>;

/** Plain data that parts keep from round to round, each under a name of its own. */
export type HookMemory = Record<string, unknown>;

/** One client in one round, as every part sees it. */
export interface RolloutContext {
  readonly client: Client<unknown, Language>;
  readonly policy: LoadedModel;
  /** Keyed by seed, round and client, and not by task, so that every method draws alike. */
  readonly random: SeededRandom;
  /** Public prompts that the server drew for everyone. */
  readonly publicPrompts: readonly TextRecord[];
  /** The client's own. Change it in place. */
  readonly memory: HookMemory;
  /** The weights that `Parts.shared` declares, by part. Replace them in place. */
  readonly sharedWeights: Record<string, Tensors>;
  /** What `updateBroadcast` last returned on the server. */
  readonly broadcast: BroadcastStats;
  /** How many of its own prompts the client is to take, if the server has said. */
  readonly assignedCount?: number;
  /** What has been counted in this round so far. */
  readonly counters: Counters;
  /** Adds to one of the totals that go to the server. */
  increment(name: string, amount: number): void;
}

export type RlSetup = Setup<RlOptions & { prompts: number; kl: number }, Language>;

/** What the server chooses by. `beliefs` are what `learn` last returned, and never leave it. */
export interface SelectionContext {
  readonly beliefs: unknown;
  readonly random: SeededRandom;
  report(metrics: Metrics): void;
}

/** Of ordinary samples. */
export interface SuccessCounts {
  readonly successes: number;
  readonly trials: number;
}

export interface PolicyLoss {
  /** An update maximises the sum of its terms, divided by the number of these. */
  readonly per: 'rollout' | 'token';
  /**
   * A term for each response, and any amounts to count, all [sequences]. Beside an experience's own, the columns are
   * `advantage`, `old` (the log-probabilities at sampling), `reference`, and `update` (the steps so far in this round).
   */
  terms(
    scores: Scores,
    columns: Traced,
    companions: Readonly<Record<string, Scores>>,
  ): Traced & { readonly terms: Tensor };
}

/** The replaceable parts of the loop, in the order in which they run. An exchange of rollouts stands before `computeAdvantages`. */
export interface RlHooks {
  /** On the server: the round's public prompts. `learn` takes the results of each, where the server sees them. */
  selectPublicPrompts(
    selection: SelectionContext & { readonly pool: TextExamples },
    count: number,
  ): {
    readonly records: readonly TextRecord[];
    learn?(results: readonly SuccessCounts[]): unknown;
  };
  /** On the server: who works in this round, and on how many prompts. By default the whole cohort, alike. */
  assignPrompts?(
    selection: SelectionContext,
    cohort: readonly string[],
  ): {
    readonly groups: ReadonlyMap<string, number>;
    learn(results: readonly (SuccessCounts & { readonly arm: string })[]): unknown;
  };
  selectPrivatePrompts(context: RolloutContext, count: number, random: SeededRandom): readonly TextRecord[];
  /** `count` responses to each record, of which the last `searchedPerGroup` are not ordinary samples. */
  sampleRollouts(
    context: RolloutContext,
    records: readonly TextRecord[],
    random: SeededRandom,
    count: number,
  ): Promise<RolloutGroup[]>;
  readonly searchedPerGroup: number;
  scoreRollouts(context: RolloutContext, groups: readonly RolloutGroup[]): Promise<RewardedGroup[]>;
  /** Whether rewards are the verifier's, and so lie in 0..1 and need references. */
  readonly usesVerifier: boolean;
  /** Groups that are not kept are drawn again, up to `maxResamples` times. */
  filterGroup(group: RewardedGroup): boolean;
  readonly maxResamples: number;
  computeAdvantages(group: RewardedGroup, context: RolloutContext): Experience[];
  /** `group` is the client's own, and the experiences may be its peers' too. */
  reweightAdvantages(
    context: RolloutContext,
    group: RewardedGroup,
    experiences: readonly Experience[],
  ): readonly Experience[];
  /** What to train on. By default, all that is fresh. */
  selectExperiences(context: RolloutContext, groups: readonly AdvantageGroup[]): Promise<readonly Experience[]>;
  /** The mini-batches, each of which makes one update. */
  makeMinibatches(context: RolloutContext, experiences: readonly Experience[]): (readonly Experience[])[];
  readonly loss: PolicyLoss;
  /** Models that read the policy's responses, for the loss. One that learns is averaged like the policy, or stays on its client. */
  readonly companions: Readonly<
    Record<string, { readonly model: LanguageModel; readonly role: 'frozen' | 'shared' | 'local' }>
  >;
  /** By part, weights that it trains by itself, and that are averaged with those of a policy. */
  readonly sharedWeights: Readonly<
    Record<string, { specsFor(policy: LanguageModel): TensorSpecs; startFor(policy: LanguageModel): Promise<Tensors> }>
  >;
  /** Hears of each experience as an update runs it: its entropy for each token, and the share of its ratios that were clipped. */
  onExperience?(context: RolloutContext, experience: Experience, metrics: { entropy: number; clipped: number }): void;
  afterUpdate(context: RolloutContext, experiences: readonly Experience[]): Promise<void>;
  /** Names that parts count, beside the loop's own. */
  readonly counterNames: readonly string[];
  /** On the server, after a round: metrics from those totals, and from the notes that it began with. */
  serverMetrics(counters: Counters, federation: Pick<Federation, 'round' | 'warn'>, broadcast: BroadcastStats): Metrics;
  /** On the server, after a round: the notes for the next. */
  updateBroadcast(broadcast: BroadcastStats, counters: Counters): BroadcastStats;
}

/** Replaces some parts, and may call on those that it replaces. `averaged` is false if clients keep models of their own. */
export type RlExtension = (hooks: RlHooks, setup: RlSetup & { readonly averaged: boolean }) => Partial<RlHooks>;
