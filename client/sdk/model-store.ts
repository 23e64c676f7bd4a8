import { ExampleCollector } from '../../datasets/example-collector.js';
import { parseRankingRecord, type RankingRecord } from '../../datasets/ranking/records.js';
import { type DataSchema, predictionReadOptions } from '../../datasets/schema.js';
import { type EncoderHost, loadRankerAssets } from '../../domains/ranking/assets.js';
import type { Job } from '../../federation/job.js';
import { getGroupModel, type MethodInstance } from '../../jobs/instance.js';
import type { Engine } from '../../kernels/engine.js';
import { buildClassifier, type ClassifierOptions } from '../../models/classifiers/zoo.js';
import { type CheckpointManifest, openCheckpoint } from '../../models/language/checkpoint.js';
import { buildLanguageModel } from '../../models/language/model.js';
import type { LanguageOptions } from '../../models/language/options.js';
import { buildRanker } from '../../models/ranking/build.js';
import type { RankerAssets, RankerOptions } from '../../models/ranking/ranker.js';
import { loadRankerDefinition } from '../../models/ranking/registry.js';
import type { AssetStore } from '../../shared/assets.js';
import { inputError } from '../../shared/errors.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { decodeTree, encodeTree } from '../../shared/tensor/tree.js';
import type { KeyValueStore } from '../state/round-store.js';
import type { WorkerSettings } from './messages.js';
import type { CompleteOptions, Example, ModelChoice, RankOptions } from './types.js';

type ModelSlot = NonNullable<ModelChoice['model']>;

/** All that it takes to use a model with no server. */
type StoredModel = { readonly weights: Tensors } & (
  | { readonly options: ClassifierOptions; readonly schema: DataSchema }
  | { readonly options: LanguageOptions; readonly manifest?: CheckpointManifest }
  | { readonly options: RankerOptions; readonly provisions: RankerAssets; readonly job: Job }
);

const APPLICATION_MODELS = ['intent-anony', 'pre-route'] as const;

const wrongModelKindError = (saved: StoredModel) =>
  inputError(
    'schema' in saved
      ? 'The model is a classifier. Use predict().'
      : 'provisions' in saved
        ? 'The model is a ranking model. Use rank().'
        : 'The model is a language model. Use complete().',
  );

export const parseRankingRecords = (examples: readonly Example[], noun: string, rejectedRows?: ReadonlySet<number>) =>
  examples.flatMap((example, i) => (rejectedRows?.has(i) ? [] : parseRankingRecord(example, `${noun} ${i + 1}`)));

/** The latest shared model that a client has seen, and its own. */
export class ClientModelStore {
  /** The instance that the shelf's models come from, once this process has saved any. */
  #savedInstance: MethodInstance | undefined;

  constructor(
    private readonly store: KeyValueStore,
    private readonly host: EncoderHost & { readonly assets: AssetStore },
    private readonly settings: WorkerSettings,
  ) {}

  async save(
    kind: ModelSlot,
    instance: MethodInstance,
    group: string | undefined,
    { weights, model: personalOptions }: { weights: Tensors; model?: ClassifierOptions },
  ) {
    const model = getGroupModel(instance, group);
    const saved: StoredModel =
      model.kind === 'language'
        ? { weights, options: model.options, manifest: model.checkpoint?.manifest }
        : model.kind === 'ranking'
          ? { weights, options: model.options, provisions: model.provisions, job: instance.job }
          : { weights, options: personalOptions ?? model.options, schema: instance.schema as DataSchema };
    await this.store.put(kind, encodeTree(saved), true);
    // These serve the site itself, and so outlast later jobs.
    if (APPLICATION_MODELS.some((name) => name === model.options.name))
      await this.store.put(model.options.name, encodeTree(saved), true);
    // An earlier job's model must not stand in for one that this job does not make.
    const { method } = instance;
    if (this.#savedInstance !== instance && !(kind === 'shared' ? method.personalModel : method.model))
      await this.store.delete(kind === 'shared' ? 'personal' : 'shared');
    this.#savedInstance = instance;
  }

  async predict(engine: () => Promise<Engine>, examples: readonly Example[], choice: ModelChoice) {
    const saved = await this.#load(choice);
    if (!('schema' in saved)) throw wrongModelKindError(saved);
    if (examples.length === 0) return [];
    const { schema, weights, options } = saved;
    const layout = schema.columns ? { columns: this.settings.columns } : { shape: schema.shape };
    const table = new ExampleCollector('The input', predictionReadOptions(schema), layout);
    for (const [row, example] of examples.entries()) table.add(example, row + 1);
    const { predictRows } = await import('../../jobs/prediction.js');
    return predictRows(await engine(), { model: buildClassifier(options, schema), weights, schema }, table.rows);
  }

  async complete(
    engine: () => Promise<Engine>,
    prompts: readonly string[],
    { maxTokens = 64, temperature = 0, seed = 1, ...choice }: CompleteOptions,
  ) {
    const saved = await this.#load(choice);
    if ('schema' in saved || 'provisions' in saved) throw wrongModelKindError(saved);
    const model = buildLanguageModel(
      saved.options,
      saved.manifest && (await openCheckpoint(saved.manifest, this.host.assets)),
    );
    const records = prompts.map((prompt, i) => ({ where: `Prompt ${i + 1}`, prompt }));
    const { completePrompts } = await import('../../jobs/prediction.js');
    return completePrompts(await engine(), { model, weights: saved.weights }, records, {
      maxTokens,
      temperature,
      seed,
    });
  }

  /** `loadLocalRecords` gives the client's own records. */
  async rank(
    engine: () => Promise<Engine>,
    queryExamples: readonly Example[],
    loadLocalRecords: (job: Job) => Promise<readonly RankingRecord[]>,
    { top = 10, context: contextExamples, ...choice }: RankOptions,
  ) {
    const saved = await this.#load(choice);
    if (!('provisions' in saved)) throw wrongModelKindError(saved);
    if (!Number.isInteger(top) || top < 1) throw inputError(`top must be a whole number above 0, not ${top}.`);
    const { model, weights, job } = await this.#openRanker(saved);
    const queries = parseRankingRecords(queryExamples, 'Query');
    const context = contextExamples ? parseRankingRecords(contextExamples, 'Context') : await loadLocalRecords(job);
    return (await engine()).scope((compute) => model.rank(compute, weights, { queries, context, top }));
  }

  /** The latest model of this name, if the client has ever had one. */
  async openApplicationModel(name: (typeof APPLICATION_MODELS)[number]) {
    const bytes = await this.store.get(name);
    return bytes && this.#openRanker(decodeTree(bytes) as Extract<StoredModel, { job: Job }>);
  }

  async #openRanker({ options, provisions, ...rest }: Extract<StoredModel, { job: Job }>) {
    return {
      ...rest,
      model: buildRanker(await loadRankerDefinition(options), options, await loadRankerAssets(provisions, this.host)),
    };
  }

  async #load({ model }: ModelChoice): Promise<StoredModel> {
    const bytes = (await this.store.get(model ?? 'personal')) ?? (model ? undefined : await this.store.get('shared'));
    if (!bytes)
      throw inputError(
        `This client has no ${model ? `${model} ` : ''}model yet. It gets one by taking part in a round.`,
      );
    return decodeTree(bytes) as StoredModel;
  }
}
