import { existsSync } from 'node:fs';
import { buildCatalogue } from '../../../datasets/ranking/catalogue.js';
import { toRankingExamples } from '../../../datasets/ranking/dataset.js';
import { loadRankingDataset } from '../../../datasets/ranking/node/load.js';
import { getPretrainOptions, type Job } from '../../../federation/job.js';
import type { CheckpointImportOptions } from '../../../jobs/node/inputs.js';
import { checkWeights, decodeRanker, MODEL_FILE } from '../../../jobs/saved-model.js';
import { buildRanker, initRankerWeights } from '../../../models/ranking/build.js';
import type { RankerOptions } from '../../../models/ranking/options.js';
import type { RankerAssets, RankerDefinition, TrainedRanker } from '../../../models/ranking/ranker.js';
import { loadRankerDefinition } from '../../../models/ranking/registry.js';
import { DEFAULT_ENCODER, listEncoderAssets } from '../../../models/text/encoder.js';
import { importEncoder, openEncoder } from '../../../models/text/node/open.js';
import { warmStartSettings } from '../../../models/training/settings.js';
import { inputError } from '../../../shared/errors.js';
import { AssetFolder } from '../../../shared/node/asset-folder.js';
import { readInput, resolveFileInFolder } from '../../../shared/node/files.js';
import { sha256Sync } from '../../../shared/node/hash.js';
import { SeededRandom } from '../../../shared/random/seeded.js';
import { SettingError } from '../../../shared/settings.js';
import { decodeSafetensors } from '../../../shared/tensor/safetensors.js';
import { pretrainCached } from '../../language/node/pretraining.js';
import { loadRankerAssets } from '../assets.js';

const loadAssetsLocally = (provisions: RankerAssets) =>
  loadRankerAssets(provisions, { assets: new AssetFolder(), openEncoder });

/** From `public`, or else from beside the job's data. */
async function loadCatalogue({ public: publicSource, data, seed }: Job) {
  const source = publicSource ?? data;
  if (!publicSource && !data.generate && !(data.path && existsSync(data.path)))
    throw new SettingError(
      ['public'],
      'it must name the catalogue: a folder with items.jsonl, or with the items of a published layout.',
    );
  const { listed, records } = (await loadRankingDataset(source, new SeededRandom(seed, 'data'))).train;
  return buildCatalogue(listed, records);
}

async function pretrainBase(
  job: Job,
  ranker: RankerDefinition,
  provisions: RankerAssets,
  { openEngine }: CheckpointImportOptions,
) {
  const pretraining = getPretrainOptions(job.model);
  const options = job.model as RankerOptions;
  if (!pretraining)
    throw new SettingError(['model'], `"${options.name}" adapts a frozen model. Give it pretrain, or from.`);
  const random = new SeededRandom(pretraining.seed, 'pretrain');
  const { train, digest } = await loadRankingDataset(pretraining, random.fork('data'));
  const fullModel = buildRanker(ranker, options, provisions);
  const cacheKey = [fullModel.tensors, ranker.baseOptions?.(options), { ...pretraining, path: digest }, provisions];
  const path = await pretrainCached(
    cacheKey,
    () => openEngine('model'),
    async (compute) => {
      const data = toRankingExamples(train, false);
      const weights = await initRankerWeights(pretraining, fullModel);
      fullModel.check(data);
      const settings = warmStartSettings(pretraining);
      return (await fullModel.fit(compute, data, { weights, settings, random, elapsed: 0 })).weights;
    },
  );
  return decodeSafetensors(await readInput(path)).tensors;
}

async function buildCachedBase(
  job: Job,
  { buildBase, baseOptions }: Required<RankerDefinition>,
  provisions: RankerAssets,
  { openEngine }: CheckpointImportOptions,
) {
  const options = job.model as RankerOptions;
  const random = new SeededRandom(job.seed, 'publish');
  const path = await pretrainCached(
    [options.name, baseOptions(options), job.seed, provisions],
    () => openEngine('the semantic IDs'),
    async (compute) => buildBase(options, await loadAssetsLocally(provisions), { compute, random }),
  );
  return decodeSafetensors(await readInput(path)).tensors;
}

/** A model that Covey saved, with its encoder. `encoder` says where that is, if it is neither in the cache nor on the Hub. */
async function openSavedRanker(
  location: string,
  { encoder, onTransfer }: Pick<CheckpointImportOptions, 'onTransfer'> & { encoder?: string },
) {
  const path = await resolveFileInFolder(location, MODEL_FILE);
  const bytes = await readInput(path);
  const saved = decodeRanker(bytes, path);
  const assets = new AssetFolder();
  const encoderManifest = saved.provisions.encoder;
  const isEncoderCached = async () =>
    (await Promise.all(listEncoderAssets(encoderManifest).map((asset) => assets.has(asset)))).every(Boolean);
  if (encoderManifest && !(await isEncoderCached())) await importEncoder(encoder ?? encoderManifest.name, onTransfer);
  if (!(await isEncoderCached()))
    throw inputError(`${path} was trained with other files than ${encoder ?? encoderManifest?.name} has now.`);
  return { ...saved, path, digest: sha256Sync(bytes), supplies: await loadAssetsLocally(saved.provisions) };
}

export async function openRanker(
  from: string,
  options: Parameters<typeof openSavedRanker>[1] = {},
): Promise<TrainedRanker> {
  const saved = await openSavedRanker(from, options);
  const model = buildRanker(await loadRankerDefinition(saved.options), saved.options, saved.supplies);
  return { model, weights: checkWeights(saved.weights, model, saved.path) };
}

/** Gathers what a job's ranking model needs. A model that it goes on from brings all of that. */
export async function importRankerAssets(job: Job, ranker: RankerDefinition, importOptions: CheckpointImportOptions) {
  const { from, encoder } = job.model as RankerOptions & { encoder?: string };
  if (from && getPretrainOptions(job.model)) throw inputError('A model can have "from" or "pretrain", but not both.');
  if (from) {
    const { supplies, ...saved } = await openSavedRanker(from, { ...importOptions, encoder });
    return { supplies, saved };
  }
  const needs = (asset: keyof RankerAssets) => ranker.needs.includes(asset);
  const catalogue = needs('catalogue') ? await loadCatalogue(job) : buildCatalogue({}, []);
  const readsText = ranker.readsText?.(job.model as RankerOptions, catalogue) ?? needs('encoder');
  const provisions = {
    catalogue,
    encoder: readsText ? await importEncoder(encoder ?? DEFAULT_ENCODER, importOptions.onTransfer) : undefined,
  };
  const makeBase = ranker.buildBase ? buildCachedBase : pretrainBase;
  const base = needs('base')
    ? await makeBase(job, ranker as Required<RankerDefinition>, provisions, importOptions)
    : undefined;
  return { supplies: await loadAssetsLocally({ ...provisions, base }) };
}
