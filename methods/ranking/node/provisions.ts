import { existsSync } from 'node:fs';
import { catalogueOf } from '../../../datasets/ranking/catalogue.js';
import { rankingExamples } from '../../../datasets/ranking/holdings.js';
import { loadHoldings } from '../../../datasets/ranking/node/load.js';
import { DEFAULT_ENCODER, encoderAssets } from '../../../models/text/encoder.js';
import { importEncoder, openEncoder } from '../../../models/text/node/open.js';
import { inputError } from '../../../shared/errors.js';
import { AssetFolder } from '../../../shared/node/asset-folder.js';
import { fileOrWithin, readInput } from '../../../shared/node/files.js';
import { digestOf } from '../../../shared/node/hash.js';
import { SeededRandom } from '../../../shared/random.js';
import { decodeSafetensors } from '../../../shared/safetensors.js';
import { SettingError } from '../../../shared/settings.js';
import { warmUpSettings } from '../../common/supervised.js';
import { type Job, pretrainingOf } from '../../job.js';
import { decodeRanker, fitWeights, MODEL_FILE } from '../../model-file.js';
import type { ImportOptions } from '../../node/inputs.js';
import { pretrainedOnce } from '../../node/pretraining.js';
import type { RankerOptions } from '../options.js';
import type { Provisions, RankerDefinition, Trained } from '../ranker.js';
import { buildRanker, findRanker, openSupplies, startingWeightsOf } from '../zoo.js';

const onThisMachine = (provisions: Provisions) => openSupplies(provisions, { assets: new AssetFolder(), openEncoder });

/** From `public`, or else from beside the job's data. */
async function catalogueFor({ public: given, data, seed }: Job) {
  const source = given ?? data;
  if (!given && !data.generate && !(data.path && existsSync(data.path)))
    throw new SettingError(
      ['public'],
      'it must name the catalogue: a folder with items.jsonl, or with the items of a published layout.',
    );
  const { listed, records } = (await loadHoldings(source, new SeededRandom(seed, 'data'))).train;
  return catalogueOf(listed, records);
}

async function baseFor(job: Job, ranker: RankerDefinition, provisions: Provisions, { openEngine }: ImportOptions) {
  const recipe = pretrainingOf(job.model);
  const options = job.model as RankerOptions;
  if (!recipe) throw new SettingError(['model'], `"${options.name}" adapts a frozen model. Give it pretrain, or from.`);
  const random = new SeededRandom(recipe.seed, 'pretrain');
  const { train, digest } = await loadHoldings(recipe, random.fork('data'));
  const whole = buildRanker(ranker, options, provisions);
  const key = [whole.tensors, ranker.baseOptions?.(options), { ...recipe, path: digest }, provisions];
  const path = await pretrainedOnce(
    key,
    () => openEngine('model'),
    async (compute) => {
      const data = rankingExamples(train, false);
      const weights = await startingWeightsOf(recipe, whole);
      whole.check(data);
      const settings = warmUpSettings(recipe);
      return (await whole.fit(compute, data, { weights, settings, random, elapsed: 0 })).weights;
    },
  );
  return decodeSafetensors(await readInput(path)).tensors;
}

async function publishedFor(
  job: Job,
  { publish, baseOptions }: Required<RankerDefinition>,
  provisions: Provisions,
  { openEngine }: ImportOptions,
) {
  const options = job.model as RankerOptions;
  const random = new SeededRandom(job.seed, 'publish');
  const path = await pretrainedOnce(
    [options.name, baseOptions(options), job.seed, provisions],
    () => openEngine('the semantic IDs'),
    async (compute) => publish(options, await onThisMachine(provisions), { compute, random }),
  );
  return decodeSafetensors(await readInput(path)).tensors;
}

/** A model that Covey saved, with its encoder. `encoder` says where that is, if it is neither in the cache nor on the Hub. */
async function openSaved(
  given: string,
  { encoder, onTransfer }: Pick<ImportOptions, 'onTransfer'> & { encoder?: string },
) {
  const path = await fileOrWithin(given, MODEL_FILE);
  const bytes = await readInput(path);
  const saved = decodeRanker(bytes, path);
  const assets = new AssetFolder();
  const wanted = saved.provisions.encoder;
  const isThere = async () =>
    (await Promise.all(encoderAssets(wanted).map((asset) => assets.has(asset)))).every(Boolean);
  if (wanted && !(await isThere())) await importEncoder(encoder ?? wanted.name, onTransfer);
  if (!(await isThere()))
    throw inputError(`${path} was trained with other files than ${encoder ?? wanted?.name} has now.`);
  return { ...saved, path, digest: digestOf(bytes), supplies: await onThisMachine(saved.provisions) };
}

export async function openRanker(from: string, options: Parameters<typeof openSaved>[1] = {}): Promise<Trained> {
  const saved = await openSaved(from, options);
  const model = buildRanker(await findRanker(saved.options), saved.options, saved.supplies);
  return { model, weights: fitWeights(saved.weights, model, saved.path) };
}

/** Gathers what a job's ranking model needs. A model that it goes on from brings all of that. */
export async function importSupplies(job: Job, ranker: RankerDefinition, importing: ImportOptions) {
  const { from, encoder } = job.model as RankerOptions & { encoder?: string };
  if (from && pretrainingOf(job.model)) throw inputError('A model can have "from" or "pretrain", but not both.');
  if (from) {
    const { supplies, ...saved } = await openSaved(from, { ...importing, encoder });
    return { supplies, saved };
  }
  const needs = (what: keyof Provisions) => ranker.needs.includes(what);
  const catalogue = needs('catalogue') ? await catalogueFor(job) : catalogueOf({}, []);
  const readsText = ranker.readsText?.(job.model as RankerOptions, catalogue) ?? needs('encoder');
  const provisions = {
    catalogue,
    encoder: readsText ? await importEncoder(encoder ?? DEFAULT_ENCODER, importing.onTransfer) : undefined,
  };
  const make = ranker.publish ? publishedFor : baseFor;
  const base = needs('base') ? await make(job, ranker as Required<RankerDefinition>, provisions, importing) : undefined;
  return { supplies: await onThisMachine({ ...provisions, base }) };
}
