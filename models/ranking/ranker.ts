import type * as z from 'zod';
import type { Catalogue } from '../../datasets/ranking/catalogue.js';
import type { RankingExamples } from '../../datasets/ranking/dataset.js';
import type { RankingMetricAccumulator } from '../../datasets/ranking/metrics.js';
import type { RankingRecord, RecordKind } from '../../datasets/ranking/records.js';
import type { Compute } from '../../kernels/engine.js';
import type { SeededRandom } from '../../shared/random/seeded.js';
import type { RevisesDefaults } from '../../shared/settings.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import type { ChatModel } from '../chat.js';
import type { ParameterSpecs } from '../nn/layer.js';
import type { EncoderManifest, SentenceEncoder } from '../text/encoder.js';
import type { FitOptions, FitResult, WeightPenalty } from '../training/learner.js';
import type { BuiltInRankerOptions } from './built-in-option-types.js';

/** The keys under a job's `model` that all rankers have in common. Each ranker's schema adds its own. */
export interface RankerOptions {
  readonly name: string;
  /** A saved model to start from. */
  readonly from?: string;
  /** The sentence encoder: a name on the Hugging Face Hub, a folder, or `hashed`. */
  readonly encoder?: string;
}

/** The public inputs that a ranker needs beside its weights. Clients download them once, and a saved model has them. */
export interface RankerAssets {
  readonly catalogue: Catalogue;
  readonly encoder?: EncoderManifest;
  /** Frozen tensors, such as a pretrained network or a table of semantic IDs. */
  readonly base?: Tensors;
}

/** A ranker's assets, ready to use in this process. */
export interface LoadedRankerAssets extends RankerAssets {
  /** The sentence encoder that `encoder` describes. */
  readonly text?: SentenceEncoder;
  /** The site's own language model, if it has named one. */
  readonly chat?: ChatModel;
}

/** One entry of a ranked list. */
export interface Ranked {
  readonly id: string;
  readonly score: number;
  /** In a product search: whether the product meets each of the query's requirements. */
  readonly evidence?: readonly RequirementEvidence[];
}

/** Whether a product meets one requirement, and the text that shows it. */
export interface RequirementEvidence {
  readonly type: string;
  readonly value: string | number;
  readonly mark: 'satisfied' | 'violated' | 'unsupported';
  /** The product's field that has the evidence, and the span within it. */
  readonly field?: string;
  readonly start?: number;
  readonly end?: number;
}

/** Consecutive rounds with one training objective, such as a supervised warm start. */
export interface TrainingStage {
  readonly name: string;
  /** The last stage omits this, and runs until the job ends. */
  readonly rounds?: number;
  /** The earlier stages whose final weights this stage uses as frozen reference models. */
  readonly pins?: readonly string[];
  /** The names of the training metrics that `fit` returns in this stage, as `figures`. */
  readonly reports?: readonly string[];
}

export interface RankerFitOptions extends FitOptions, WeightPenalty {
  /** The fraction of the job's rounds that came before this one. */
  readonly elapsed: number;
}

/** How a ranker trains, evaluates and ranks. It holds no weights: each call is given them. */
export interface RankerModel {
  /** The weights that clients and the server exchange. */
  readonly tensors: ParameterSpecs;
  /** A model with stages must include `stageTensors` in its `tensors`. */
  readonly stages?: readonly TrainingStage[];
  /** Whole sentences that tell a site what its update gives away, beyond what any change in weights may. */
  readonly reveals?: string;
  /** The names of the metrics that `assess` may record. Any other is dropped. */
  readonly tallies: readonly string[];
  /** The metrics that are also reported with a standard error, as `<name>Error`. */
  readonly errors?: readonly string[];
  /** Replaces the random initial weights, for example by k-means centres. */
  start?(randomWeights: Tensors, random: SeededRandom): Promise<Tensors>;
  /** Throws if a record is unusable. It runs before training, so that bad data cannot stop a run halfway. */
  check(data: RankingExamples): void;
  /** One round of local training on `data.train`. */
  fit(compute: Compute, data: RankingExamples, fitOptions: RankerFitOptions): Promise<FitResult>;
  /** The shapes of the `usage` that `fit` returns, by the tensor's name. */
  readonly usage?: Readonly<Record<string, readonly number[]>>;
  /** Evaluates on `data.test`. The server reports each metric's mean over all clients' observations. */
  assess(compute: Compute, weights: Tensors, data: RankingExamples): Promise<RankingMetricAccumulator>;
  /** Derives the reported metrics from those means. By default the means are reported as they are. */
  figures?(means: Readonly<Record<string, number>>): Record<string, number>;
  /** The `top` results for each query, best first. `context` has the papers or products to search, or the known facts. */
  rank(
    compute: Compute,
    weights: Tensors,
    request: { queries: readonly RankingRecord[]; context: readonly RankingRecord[]; top: number },
  ): Promise<Ranked[][]>;
}

/** A kind of ranking model, as a job names it. */
export interface RankerDefinition<Options extends RankerOptions = RankerOptions> extends RevisesDefaults {
  /** The job's `model.name`. */
  readonly name: string;
  /** The schema of the job's `model` key: an object that includes `name: z.literal(name)`. */
  readonly options: z.ZodObject & z.ZodType<Options>;
  /** The kinds of record that the ranker reads. Queries are of the first kind. */
  readonly reads: readonly RecordKind[];
  /** The assets that the server must prepare. */
  readonly needs: readonly (keyof RankerAssets)[];
  /** Decides whether the encoder is needed, if that depends on the options. It overrides `needs`. */
  readsText?(options: Options, catalogue: Catalogue): boolean;
  /** If true, only the method with the same name can train this ranker. */
  readonly exclusive?: boolean;
  /** Defaults for the job's `train` keys. */
  readonly training: Readonly<Record<string, unknown>>;
  /** The options that the `base` depends on. They are part of its cache key. */
  baseOptions?(options: Options): unknown;
  /** Makes the `base` from the public catalogue, in place of pretraining. */
  buildBase?(
    options: Options,
    assets: LoadedRankerAssets,
    context: { compute: Compute; random: SeededRandom },
  ): Promise<Tensors>;
  /** If the ranker needs a `base` and `assets` has none, it must return the model to pretrain as that base. */
  build(options: Options, assets: LoadedRankerAssets): RankerModel;
}

/** Declares a ranking model, and infers the type of its options from their schema. */
export const defineRanker = <Options extends RankerOptions>(definition: RankerDefinition<Options>) => definition;

/** A built ranker, as methods see it. */
export interface Ranker extends RankerModel {
  readonly kind: 'ranking';
  /** As in the `Job` type, only the built-in rankers' options are typed. */
  readonly options: BuiltInRankerOptions;
  /** The assets that it was built from. */
  readonly provisions: RankerAssets;
}

export interface TrainedRanker {
  readonly model: Ranker;
  readonly weights: Tensors;
}
