import { isDataAtHand } from '../../../datasets/node/at-hand.js';
import { buildCatalogue } from '../../../datasets/ranking/catalogue.js';
import { type RankingDataset, toRankingExamples } from '../../../datasets/ranking/dataset.js';
import type { Ranking } from '../../../federation/contract.js';
import { getPretrainOptions, type Job } from '../../../federation/job.js';
import { buildRanker, initRankerWeights } from '../../../models/ranking/build-ranker.js';
import type { RankerAssets, RankerDefinition, RankerOptions } from '../../../models/ranking/ranker.js';
import { DEFAULT_ENCODER, listEncoderAssets } from '../../../models/text/encoder.js';
import { importEncoder } from '../../../models/text/node/open.js';
import { warmStartSettings } from '../../../models/training/settings.js';
import { inputError } from '../../../shared/errors.js';
import { AssetFolder } from '../../../shared/node/asset-folder.js';
import { readInput } from '../../../shared/node/files.js';
import { mapValues, pickBy } from '../../../shared/objects.js';
import { SeededRandom } from '../../../shared/random/seeded.js';
import { parseSettings, SettingError } from '../../../shared/settings.js';
import { decodeSafetensors } from '../../../shared/tensor/safetensors.js';
import { type TensorSpecs, zeros } from '../../../shared/tensor/tensor.js';
import type { ResolvedJob } from '../../adapter.js';
import { checkWeights } from '../../model-file.js';
import type { ImportedInputs, ImportOptions, PreviewInputs } from '../../node/adapter.js';
import { pretrainCached } from '../../node/pretraining-cache.js';
import { RANKING_SCHEMA } from '../adapter.js';
import { encodeRankerAssets } from '../assets.js';
import { loadAssetsLocally, readSavedRanker } from './saved-model.js';

type RankingImportOptions = ImportOptions<RankingDataset>;

/** Builds the catalogue of items from `public`, or else from the job's data. */
async function loadCatalogue({ public: publicSource, data, seed }: Job, { loadData }: RankingImportOptions) {
  const hasData = data.generate || isDataAtHand(data.path);
  if (!publicSource && !hasData)
    throw new SettingError(
      ['public'],
      'it must name the catalogue: a folder with items.jsonl, or with the items of a published layout.',
    );
  const { listed, records } = (await loadData(publicSource ?? data, new SeededRandom(seed, 'data'))).train;
  return buildCatalogue(listed, records);
}

/** Trains the frozen base as the job's `model.pretrain` says. Returns the path of its weights in the cache. */
async function pretrainBase(
  job: Job,
  ranker: RankerDefinition,
  assets: RankerAssets,
  { openEngine, loadData }: RankingImportOptions,
) {
  const pretraining = getPretrainOptions(job.model);
  if (!pretraining)
    throw new SettingError(['model'], `"${job.model.name}" adapts a frozen model. Give it pretrain, or from.`);
  const random = new SeededRandom(pretraining.seed, 'pretrain');
  const { train, digest } = await loadData(pretraining, random.fork('data'));
  const fullModel = buildRanker(ranker, job.model, assets);
  return pretrainCached(
    [fullModel.tensors, ranker.baseOptions?.(job.model), { ...pretraining, path: digest }, assets],
    () => openEngine('model'),
    async (compute) => {
      const data = toRankingExamples(train, false);
      const weights = await initRankerWeights(pretraining, fullModel);
      fullModel.check(data);
      const settings = warmStartSettings(pretraining);
      return (await fullModel.fit(compute, data, { weights, settings, random, elapsed: 0 })).weights;
    },
  );
}

/** The frozen weights that the ranker builds from the catalogue, or else that pretraining gives. */
async function loadBase(job: Job, ranker: RankerDefinition, assets: RankerAssets, options: RankingImportOptions) {
  const { buildBase } = ranker;
  const random = new SeededRandom(job.seed, 'publish');
  const path = buildBase
    ? await pretrainCached(
        [job.model.name, ranker.baseOptions?.(job.model), job.seed, assets],
        // Atomic IDs are drawn at random, so there is no pretraining to announce.
        () => options.openEngine('ids' in job.model && job.model.ids === 'atomic' ? undefined : 'the semantic IDs'),
        async (compute) => buildBase(job.model, await loadAssetsLocally(assets), { compute, random }),
      )
    : await pretrainBase(job, ranker, assets, options);
  return decodeSafetensors(await readInput(path)).tensors;
}

/** Gathers the catalogue, encoder and base that a job's ranker needs. A saved model that it starts from brings them all. */
async function importRankerAssets(resolved: ResolvedJob, options: RankingImportOptions) {
  const { job } = resolved;
  const ranker = resolved.ranker as RankerDefinition;
  const { from, encoder }: RankerOptions = job.model;
  if (from && getPretrainOptions(job.model)) throw inputError('A model can have "from" or "pretrain", but not both.');
  if (from) {
    const saved = await readSavedRanker(from, { encoder, onTransfer: options.onTransfer });
    return { rankerAssets: saved.assets, saved };
  }
  const needs = (asset: keyof RankerAssets) => ranker.needs.includes(asset);
  const catalogue = needs('catalogue') ? await loadCatalogue(job, options) : buildCatalogue({}, []);
  const readsText = ranker.readsText?.(job.model, catalogue) ?? needs('encoder');
  const assets = {
    catalogue,
    encoder: readsText ? await importEncoder(encoder ?? DEFAULT_ENCODER, options.onTransfer) : undefined,
  };
  const base = needs('base') ? await loadBase(job, ranker, assets, options) : undefined;
  return { rankerAssets: await loadAssetsLocally({ ...assets, base }) };
}

/** A job that continues a saved model takes from it the options with revised defaults, unless the job sets them. */
function inheritRevisedOptions({ job, ranker }: ResolvedJob, saved?: { options: RankerOptions }): Job {
  const revised = ranker?.revisedDefaults?.({}) ?? {};
  const inherited = pickBy({ ...saved?.options }, (_, key) => key in revised && !(key in job.model));
  if (!ranker || Object.keys(inherited).length === 0) return job;
  return { ...job, model: parseSettings(ranker.options, { ...job.model, ...inherited }, ['model']) as Job['model'] };
}

/** A model that was saved before its ranker kept some statistic starts that from nothing. */
const emptyStatistics = ({ tensors }: { tensors: TensorSpecs }) =>
  mapValues(
    pickBy(tensors, ({ role }) => role === 'statistic'),
    (spec) => zeros(spec),
  );

export async function importRankingInputs(
  resolved: ResolvedJob,
  _data: unknown,
  options: RankingImportOptions,
): Promise<ImportedInputs<Ranking, RankingDataset>> {
  const { rankerAssets, saved } = await importRankerAssets(resolved, options);
  const sharedAsset = await new AssetFolder().add([encodeRankerAssets(rankerAssets)]);
  return {
    job: inheritRevisedOptions(resolved, saved),
    schema: RANKING_SCHEMA,
    assets: { rankerAssets },
    sharedAsset,
    downloads: listEncoderAssets(rankerAssets.encoder),
    digests: {
      "the model's catalogue, encoder or base": sharedAsset.digest,
      ...(saved && { 'model.from': saved.digest }),
    },
    readWeights: saved && ((model) => checkWeights({ ...emptyStatistics(model), ...saved.weights }, model, saved.path)),
  };
}

/** The base is trained if the cache lacks it, since the model's tensors depend on it. */
export async function importRankingPreview(
  resolved: ResolvedJob,
  _data: unknown,
  options: RankingImportOptions,
): Promise<PreviewInputs<Ranking>> {
  const { rankerAssets, saved } = await importRankerAssets(resolved, options);
  return { job: inheritRevisedOptions(resolved, saved), schema: RANKING_SCHEMA, assets: { rankerAssets } };
}
