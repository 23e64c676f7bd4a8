import type * as z from 'zod';
import type { Catalogue } from '../../datasets/ranking/catalogue.js';
import type { RankingExamples } from '../../datasets/ranking/dataset.js';
import type { MetricAccumulator } from '../../datasets/ranking/metrics.js';
import type { RankingRecord, RecordKind } from '../../datasets/ranking/records.js';
import type { Compute } from '../../kernels/engine.js';
import type { SeededRandom } from '../../shared/random/seeded.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import type { ChatModel } from '../chat.js';
import type { ParameterSpecs } from '../nn/layer.js';
import type { EncoderManifest, SentenceEncoder } from '../text/encoder.js';
import type { FitOptions, FitResult, WeightPenalty } from '../training/learner.js';

/** The keys under a job's `model` that all rankers have in common. Each ranker's schema adds its own. */
export interface RankerOptions {
  readonly name: string;
  /** A saved model to start from. */
  readonly from?: string;
  /** The sentence encoder: a name on the Hugging Face Hub, a folder, or `hashed`. */
  readonly encoder?: string;
}

/** All that a model needs beside its weights. The server hands it out once, and a saved model carries it. */
export interface RankerAssets {
  readonly catalogue: Catalogue;
  readonly encoder?: EncoderManifest;
  /** Frozen weights. */
  readonly base?: Tensors;
}

/** Provisions, with their encoder ready to use. */
export interface LoadedRankerAssets extends RankerAssets {
  readonly text?: SentenceEncoder;
  /** The site's own language model, if it has named one. */
  readonly chat?: ChatModel;
}

export interface Ranked {
  readonly id: string;
  readonly score: number;
  /** Of a product: how it stands to each requirement of the query, and the words that say so. */
  readonly evidence?: readonly RequirementEvidence[];
}

export interface RequirementEvidence {
  readonly type: string;
  readonly value: string | number;
  readonly mark: 'satisfied' | 'violated' | 'unsupported';
  /** The product's field, and the span of its text. */
  readonly field?: string;
  readonly start?: number;
  readonly end?: number;
}

/** A run of rounds in which a model trains in one way. */
export interface TrainingStage {
  readonly name: string;
  /** The last stage has the rest of the run. */
  readonly rounds?: number;
  /** The earlier stages whose final weights this stage uses as frozen reference models. */
  readonly pins?: readonly string[];
  /** The figures that its fits give. */
  readonly reports?: readonly string[];
}

export interface RankerFitOptions extends FitOptions, WeightPenalty {
  /** How much of the run went before this round, from 0 to below 1. */
  readonly elapsed: number;
}

/** How one kind of model learns and ranks. */
export interface RankerModel {
  /** What trains and travels. */
  readonly tensors: ParameterSpecs;
  /** With stages, `tensors` include `stageTensors`. */
  readonly stages?: readonly TrainingStage[];
  /** All that `assess` may count. */
  readonly tallies: readonly string[];
  /** Those of them that are reported with a standard error, as `<name>Error`. */
  readonly errors?: readonly string[];
  /** Starting weights, where `randomWeights` will not do. */
  start?(randomWeights: Tensors, random: SeededRandom): Promise<Tensors>;
  /** Throws at the first record that it cannot use, so that none can stop a run halfway. */
  check(data: RankingExamples): void;
  fit(compute: Compute, data: RankingExamples, fitOptions: RankerFitOptions): Promise<FitResult>;
  /** The shapes of the `usage` that a fit gives. */
  readonly usage?: Readonly<Record<string, readonly number[]>>;
  assess(compute: Compute, weights: Tensors, data: RankingExamples): Promise<MetricAccumulator>;
  /** The metrics, if they are not simply the means of the tallies. */
  figures?(means: Readonly<Record<string, number>>): Record<string, number>;
  /** The best for each query, best first. `context` holds the papers to search, or the facts that are known. */
  rank(
    compute: Compute,
    weights: Tensors,
    request: { queries: readonly RankingRecord[]; context: readonly RankingRecord[]; top: number },
  ): Promise<Ranked[][]>;
}

/** A kind of ranking model, as a job names it. */
export interface RankerDefinition<Options extends RankerOptions = RankerOptions> {
  /** The job's `model.name`. */
  readonly name: string;
  /** The schema of the job's `model` key: an object that includes `name: z.literal(name)`. */
  readonly options: z.ZodObject & z.ZodType<Options>;
  /** The kinds of record that it takes. The first is that of a query. */
  readonly reads: readonly RecordKind[];
  readonly needs: readonly (keyof RankerAssets)[];
  /** Whether it needs the encoder after all. */
  readsText?(options: Options, catalogue: Catalogue): boolean;
  /** No method but the one of its name can train it. */
  readonly exclusive?: boolean;
  /** Defaults for the job's `train` keys. */
  readonly training: Readonly<Record<string, unknown>>;
  /** Those of the options that a `base` depends on. */
  baseOptions?(options: Options): unknown;
  /** Makes the `base` from the public catalogue, in place of pretraining. */
  buildBase?(
    options: Options,
    assets: LoadedRankerAssets,
    context: { compute: Compute; random: SeededRandom },
  ): Promise<Tensors>;
  /** With a need for a `base` and none supplied, it is the model that pretraining makes one of. */
  build(options: Options, assets: LoadedRankerAssets): RankerModel;
}

/** Declares a ranking model, and infers the type of its options from their schema. */
export const defineRanker = <Options extends RankerOptions>(definition: RankerDefinition<Options>) => definition;

/** A model that recommends, searches or forecasts. */
export interface Ranker extends RankerModel {
  readonly kind: 'ranking';
  readonly options: RankerOptions;
  readonly provisions: RankerAssets;
}

export interface TrainedRanker {
  readonly model: Ranker;
  readonly weights: Tensors;
}
