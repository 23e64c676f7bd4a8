import { ExampleRows } from '../../datasets/examples.js';
import { type RankingRecord, rankingRecordOf } from '../../datasets/ranking/records.js';
import { type DataSchema, readingFor } from '../../datasets/schema.js';
import type { Engine } from '../../kernels/engine.js';
import { type Instance, modelOf } from '../../methods/instance.js';
import type { Job } from '../../methods/job.js';
import type { RankerOptions } from '../../methods/ranking/options.js';
import type { Provisions } from '../../methods/ranking/ranker.js';
import { buildRanker, type EncoderHost, findRanker, openSupplies } from '../../methods/ranking/zoo.js';
import { type Manifest, openCheckpoint } from '../../models/language/checkpoint.js';
import { buildLanguageModel } from '../../models/language/model.js';
import type { LanguageOptions } from '../../models/language/options.js';
import { buildModel, type ModelOptions } from '../../models/zoo.js';
import type { Assets } from '../../shared/assets.js';
import { inputError } from '../../shared/errors.js';
import type { Tensors } from '../../shared/tensor.js';
import { decodeTree, encodeTree } from '../../shared/tree.js';
import type { Shelf } from '../ledger.js';
import type { Settings } from './messages.js';
import type { CompleteOptions, Example, ModelChoice, RankOptions } from './types.js';

type Kind = NonNullable<ModelChoice['model']>;

/** All that it takes to use a model with no server. */
type Saved = { readonly weights: Tensors } & (
  | { readonly options: ModelOptions; readonly schema: DataSchema }
  | { readonly options: LanguageOptions; readonly manifest?: Manifest }
  | { readonly options: RankerOptions; readonly provisions: Provisions; readonly job: Job }
);

const TOOLS = ['intent-anony', 'pre-route'] as const;

const misused = (saved: Saved) =>
  inputError(
    'schema' in saved
      ? 'The model is a classifier. Use predict().'
      : 'provisions' in saved
        ? 'The model is a ranking model. Use rank().'
        : 'The model is a language model. Use complete().',
  );

export const recordsIn = (examples: readonly Example[], noun: string, leftOut?: ReadonlySet<number>) =>
  examples.flatMap((example, i) => (leftOut?.has(i) ? [] : rankingRecordOf(example, `${noun} ${i + 1}`)));

/** The latest shared model that a client has seen, and its own. */
export class Models {
  /** The instance that the shelf's models come from, once this process has saved any. */
  #from: Instance | undefined;

  constructor(
    private readonly shelf: Shelf,
    private readonly host: EncoderHost & { readonly assets: Assets },
    private readonly settings: Settings,
  ) {}

  async save(
    kind: Kind,
    instance: Instance,
    group: string | undefined,
    { weights, model: own }: { weights: Tensors; model?: ModelOptions },
  ) {
    const model = modelOf(instance, group);
    const saved: Saved =
      model.kind === 'language'
        ? { weights, options: model.options, manifest: model.checkpoint?.manifest }
        : model.kind === 'ranking'
          ? { weights, options: model.options, provisions: model.provisions, job: instance.job }
          : { weights, options: own ?? model.options, schema: instance.schema as DataSchema };
    await this.shelf.put(kind, encodeTree(saved), true);
    // These serve the site itself, and so outlast later jobs.
    if (TOOLS.some((name) => name === model.options.name))
      await this.shelf.put(model.options.name, encodeTree(saved), true);
    // An earlier job's model must not stand in for one that this job does not make.
    const { method } = instance;
    if (this.#from !== instance && !(kind === 'shared' ? method.personalModel : method.model))
      await this.shelf.delete(kind === 'shared' ? 'personal' : 'shared');
    this.#from = instance;
  }

  async predict(engine: () => Promise<Engine>, examples: readonly Example[], choice: ModelChoice) {
    const saved = await this.#load(choice);
    if (!('schema' in saved)) throw misused(saved);
    if (examples.length === 0) return [];
    const { schema, weights, options } = saved;
    const arrangement = schema.columns ? { columns: this.settings.columns } : { shape: schema.shape };
    const table = new ExampleRows('The input', readingFor(schema), arrangement);
    for (const [row, example] of examples.entries()) table.add(example, row + 1);
    const { predictRows } = await import('../../methods/prediction.js');
    return predictRows(await engine(), { model: buildModel(options, schema), weights, schema }, table.rows);
  }

  async complete(
    engine: () => Promise<Engine>,
    prompts: readonly string[],
    { maxTokens = 64, temperature = 0, seed = 1, ...choice }: CompleteOptions,
  ) {
    const saved = await this.#load(choice);
    if ('schema' in saved || 'provisions' in saved) throw misused(saved);
    const model = buildLanguageModel(
      saved.options,
      saved.manifest && (await openCheckpoint(saved.manifest, this.host.assets)),
    );
    const records = prompts.map((prompt, i) => ({ where: `Prompt ${i + 1}`, prompt }));
    const { answer } = await import('../../methods/prediction.js');
    return answer(await engine(), { model, weights: saved.weights }, records, { maxTokens, temperature, seed });
  }

  /** `held` gives the client's own records. */
  async rank(
    engine: () => Promise<Engine>,
    asked: readonly Example[],
    held: (job: Job) => Promise<readonly RankingRecord[]>,
    { top = 10, context: given, ...choice }: RankOptions,
  ) {
    const saved = await this.#load(choice);
    if (!('provisions' in saved)) throw misused(saved);
    if (!Number.isInteger(top) || top < 1) throw inputError(`top must be a whole number above 0, not ${top}.`);
    const { model, weights, job } = await this.#open(saved);
    const queries = recordsIn(asked, 'Query');
    const context = given ? recordsIn(given, 'Context') : await held(job);
    return (await engine()).scope((compute) => model.rank(compute, weights, { queries, context, top }));
  }

  /** The latest model of this name, if the client has ever had one. */
  async tool(name: (typeof TOOLS)[number]) {
    const bytes = await this.shelf.get(name);
    return bytes && this.#open(decodeTree(bytes) as Extract<Saved, { job: Job }>);
  }

  async #open({ options, provisions, ...rest }: Extract<Saved, { job: Job }>) {
    return {
      ...rest,
      model: buildRanker(await findRanker(options), options, await openSupplies(provisions, this.host)),
    };
  }

  async #load({ model }: ModelChoice): Promise<Saved> {
    const bytes = (await this.shelf.get(model ?? 'personal')) ?? (model ? undefined : await this.shelf.get('shared'));
    if (!bytes)
      throw inputError(
        `This client has no ${model ? `${model} ` : ''}model yet. It gets one by taking part in a round.`,
      );
    return decodeTree(bytes) as Saved;
  }
}
