import * as z from 'zod';
import { ExampleCollector } from '../../datasets/example-collector.js';
import { parseRankingRecord, type RankingRecord } from '../../datasets/ranking/records.js';
import type { DataSchema } from '../../datasets/schema.js';
import { predictionReadOptions } from '../../datasets/schema.js';
import { buildPredictorModel, requirePredictorMethod } from '../../domains/classification/predictors.js';
import { getModelAdapter } from '../../domains/index.js';
import type { TrainedWeights } from '../../domains/model-file.js';
import { type EncoderHost, loadRankerAssets } from '../../domains/ranking/assets.js';
import { requireStoredKind, type StoredModel, type StoredModelsByKind } from '../../domains/stored-model.js';
import type { Plugin } from '../../federation/contract.js';
import type { Job } from '../../federation/job.js';
import { getGroupModel, type MethodInstance } from '../../jobs/instance.js';
import { createMethodFinder, PluginRegistry } from '../../jobs/plugin-registry.js';
import type { Engine } from '../../kernels/engine.js';
import { buildClassifier, type ClassifierOptions } from '../../models/classifiers/zoo.js';
import { openCheckpoint } from '../../models/language/checkpoint.js';
import { buildLanguageModel } from '../../models/language/model.js';
import { buildRanker } from '../../models/ranking/build-ranker.js';
import type { AssetStore } from '../../shared/assets.js';
import { inputError } from '../../shared/errors.js';
import { promptSchema } from '../../shared/prompt-schema.js';
import { parseSettings } from '../../shared/settings.js';
import { readTree, writeTree } from '../state/checksummed-files.js';
import type { KeyValueStore } from '../state/round-store.js';
import type { CompleteOptions, Example, ExportFormat, ModelChoice, Prompt, RankOptions } from './types.js';
import type { ReadFile, WorkerSettings } from './worker-messages.js';

type ModelSlot = NonNullable<ModelChoice['model']>;

const APPLICATION_MODELS = ['intent-anony', 'pre-route'] as const;

export const parseRankingRecords = (examples: readonly Example[], noun: string, rejectedRows?: ReadonlySet<number>) =>
  examples.flatMap((example, i) => (rejectedRows?.has(i) ? [] : parseRankingRecord(example, `${noun} ${i + 1}`)));

/** The latest shared model that a client has seen, and its own. */
export class ClientModelStore {
  /** The instance that the stored models come from, once this process has saved any. */
  #savedInstance: MethodInstance | undefined;

  constructor(
    private readonly store: KeyValueStore,
    private readonly host: EncoderHost & { readonly assets: AssetStore },
    private readonly settings: WorkerSettings,
    private readonly loadPlugins: () => Promise<readonly Plugin[]>,
  ) {}

  async save(slot: ModelSlot, instance: MethodInstance, group: string | undefined, trained: TrainedWeights) {
    const model = getGroupModel(instance, group);
    const saved = { ...getModelAdapter(model).toStoredModel(model, trained, instance), method: instance.job.method };
    await writeTree(this.store, slot, saved);
    // These serve the site itself, and so outlast later jobs.
    if (APPLICATION_MODELS.some((name) => name === model.options.name))
      await writeTree(this.store, model.options.name, saved);
    // An earlier job's model must not stand in for one that this job does not make.
    const { method } = instance;
    if (this.#savedInstance !== instance && !(slot === 'shared' ? method.personalModel : method.model))
      await this.store.delete(slot === 'shared' ? 'personal' : 'shared');
    this.#savedInstance = instance;
  }

  async predict(engine: () => Promise<Engine>, examples: readonly Example[], choice: ModelChoice) {
    const saved = requireStoredKind(await this.#load(choice), 'classifier');
    if (examples.length === 0) return [];
    const { schema, weights, options } = saved;
    const layout = schema.columns ? { columns: this.settings.columns } : { shape: schema.shape };
    const table = new ExampleCollector('The input', predictionReadOptions(schema), layout);
    for (const [row, example] of examples.entries()) table.add(example, row + 1);
    const { predictRows } = await import('../../domains/classification/prediction.js');
    const model = await this.#openClassifier(options, schema);
    return predictRows(await engine(), { model, weights, schema }, table.rows);
  }

  async predictFile(engine: () => Promise<Engine>, source: ReadFile, choice: ModelChoice) {
    const { schema, weights, options } = requireStoredKind(await this.#load(choice), 'classifier');
    const { predictFile } = await import('./file-prediction.js');
    return predictFile(await engine(), { model: await this.#openClassifier(options, schema), weights, schema }, source);
  }

  async describe(choice: ModelChoice) {
    const saved = await this.#find(choice);
    return saved && (await import('../../domains/stored-model-export.js')).describeStoredModel(saved);
  }

  async export({ format = 'safetensors', ...choice }: ModelChoice & { format?: ExportFormat }) {
    const { exportStoredModel } = await import('../../domains/stored-model-export.js');
    return exportStoredModel(await this.#load(choice), format, {
      openClassifier: ({ options, schema }) => this.#openClassifier(options, schema),
      openLanguageModel: (saved) => this.#openLanguageModel(saved),
    });
  }

  async #openLanguageModel({ options, manifest }: StoredModelsByKind['language']) {
    return buildLanguageModel(options, manifest && (await openCheckpoint(manifest, this.host.assets)));
  }

  async #openClassifier(options: ClassifierOptions, schema: DataSchema) {
    if (options.name !== 'predictor') return buildClassifier(options, schema, [], await this.#openCheckpoint(options));
    const findMethod = createMethodFinder(await this.loadPlugins());
    return buildPredictorModel(options, schema, await requirePredictorMethod(options, findMethod, 'The stored model'));
  }

  async #openCheckpoint(options: ClassifierOptions) {
    if (options.name !== 'encoder' || !options.checkpoint) return undefined;
    const { openEncoderCheckpoint } = await import('../../models/pretrained/classifier.js');
    return openEncoderCheckpoint(options.checkpoint, this.host.assets);
  }

  async complete(
    engine: () => Promise<Engine>,
    prompts: readonly Prompt[],
    {
      maxTokens = 64,
      temperature = 0,
      seed = 1,
      signal,
      onText,
      ...choice
    }: CompleteOptions & { onText?(text: string): void },
  ) {
    const saved = requireStoredKind(await this.#load(choice), 'language');
    const model = await this.#openLanguageModel(saved);
    const records = parseSettings(z.array(promptSchema), prompts, ['prompts']).map((prompt, i) => ({
      where: `Prompt ${i + 1}`,
      prompt,
    }));
    const { completePrompts } = await import('../../domains/language/completion.js');
    return completePrompts(await engine(), { model, weights: saved.weights }, records, {
      maxTokens,
      temperature,
      seed,
      signal,
      onText,
    });
  }

  /** `loadLocalRecords` gives the client's own records. */
  async rank(
    engine: () => Promise<Engine>,
    queryExamples: readonly Example[],
    loadLocalRecords: (job: Job) => Promise<readonly RankingRecord[]>,
    { top = 10, context: contextExamples, ...choice }: RankOptions,
  ) {
    const saved = requireStoredKind(await this.#load(choice), 'ranking');
    if (!Number.isInteger(top) || top < 1) throw inputError(`top must be a whole number above 0, not ${top}.`);
    const { model, weights, job } = await this.#openRanker(saved);
    const queries = parseRankingRecords(queryExamples, 'Query');
    const context = contextExamples ? parseRankingRecords(contextExamples, 'Context') : await loadLocalRecords(job);
    return (await engine()).scope((compute) => model.rank(compute, weights, { queries, context, top }));
  }

  /** The latest model of this name, if the client has ever had one. */
  async openApplicationModel(name: (typeof APPLICATION_MODELS)[number]) {
    const saved = await readTree<StoredModelsByKind['ranking']>(this.store, name);
    return saved && this.#openRanker(saved);
  }

  async #openRanker({ options, provisions, ...rest }: StoredModelsByKind['ranking']) {
    const definition = await new PluginRegistry(await this.loadPlugins()).require('ranker', options.name, ['model']);
    return {
      ...rest,
      model: buildRanker(definition, options, await loadRankerAssets(provisions, this.host)),
    };
  }

  async #find({ model }: ModelChoice): Promise<StoredModel | undefined> {
    const read = (slot: ModelSlot) => readTree<StoredModel>(this.store, slot);
    return (await read(model ?? 'personal')) ?? (model ? undefined : await read('shared'));
  }

  async #load({ model }: ModelChoice): Promise<StoredModel> {
    const saved = await this.#find({ model });
    if (!saved)
      throw inputError(
        `This client has no ${model ? `${model} ` : ''}model yet. It gets one by taking part in a round.`,
      );
    return saved;
  }
}
