import * as z from 'zod';
import { catalogueSchema } from '../../datasets/ranking/catalogue.js';
import type { RankingRecord } from '../../datasets/ranking/records.js';
import { initialWeights } from '../nn/layer.js';
import { encoderManifestSchema, type OpenEncoder } from '../text/encoder.js';
import { createHashedEncoder } from '../text/hashed.js';
import type { AssetStore } from '../../shared/assets.js';
import { inputError } from '../../shared/errors.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { type HostTensor, isTensor } from '../../shared/tensor/tensor.js';
import { decodeTree, encodeTree } from '../../shared/tensor/tree.js';
import type { RankerOptions } from './options.js';
import type { LoadedRankerAssets, Ranker, RankerAssets, RankerDefinition } from './ranker.js';

const rankerLoaders = {
  elstar: () => import('./elstar/ranker.js'),
  unifar: () => import('./unifar/ranker.js'),
  't-mkr': () => import('./t-mkr/ranker.js'),
  'fair-moe': () => import('./fair-moe/ranker.js'),
  'unpair-gr': () => import('./unpair-gr/ranker.js'),
  lasar: () => import('./lasar/ranker.js'),
  calir: () => import('./calir/ranker.js'),
  realign: () => import('./realign/ranker.js'),
  'intent-anony': () => import('../../applications/anonymizer/model.js'),
  'pre-route': () => import('../../applications/rag-router/model.js'),
};

export const loadRankerDefinition = async ({ name }: RankerOptions) =>
  (await rankerLoaders[name]()).default as RankerDefinition;

export const rankerAssetsSchema = z.object({
  catalogue: catalogueSchema,
  encoder: encoderManifestSchema.optional(),
  base: z.record(z.string(), z.custom<HostTensor>(isTensor)).optional(),
});

export const encodeRankerAssets = ({ catalogue, encoder, base }: RankerAssets) =>
  encodeTree({ catalogue, encoder, base });
export const decodeRankerAssets = (bytes: Uint8Array): RankerAssets => rankerAssetsSchema.parse(decodeTree(bytes));

/** Where a process keeps an encoder's files, how it runs them, and any language model of its own. */
export interface EncoderHost {
  readonly assets?: AssetStore;
  readonly openEncoder?: OpenEncoder;
  readonly chat?: LoadedRankerAssets['chat'];
}

export async function loadRankerAssets(
  provisions: RankerAssets,
  { assets, openEncoder, chat }: EncoderHost,
): Promise<LoadedRankerAssets> {
  const { encoder } = provisions;
  if (!encoder?.files) return { ...provisions, chat, text: encoder && createHashedEncoder(encoder.width) };
  if (!assets || !openEncoder) throw inputError('The model needs a text encoder, and this client cannot run one.');
  return { ...provisions, chat, text: await openEncoder({ ...encoder, files: encoder.files }, assets) };
}

const RECORD_KIND_LABELS = {
  impression: 'a user\'s "history"',
  search: 'a search',
  paper: 'a paper',
  fact: 'a fact',
  listing: 'a listing',
  product: 'a product',
  post: 'a "post"',
};

export function buildRanker(
  { build, reads }: RankerDefinition,
  options: RankerOptions,
  loadedAssets: LoadedRankerAssets,
): Ranker {
  const model = build(options, loadedAssets);
  const { text: _, chat: __, ...provisions } = loadedAssets;
  const assertRecordKinds = (records: readonly RankingRecord[], kinds: typeof reads) => {
    const unexpected = records.find(({ kind }) => !kinds.includes(kind));
    if (unexpected)
      throw inputError(
        `${unexpected.where}: this is ${RECORD_KIND_LABELS[unexpected.kind]}, and ${options.name} needs ${RECORD_KIND_LABELS[kinds[0]]}.`,
      );
  };
  return {
    ...model,
    kind: 'ranking',
    options,
    provisions,
    check(data) {
      // One layout serves several models, of which some have no use for what it says of the items.
      assertRecordKinds(data.all, data.size ? [...reads, 'listing', 'product'] : reads);
      model.check(data);
    },
    async rank(compute, weights, request) {
      assertRecordKinds(request.queries, reads.slice(0, 1));
      assertRecordKinds(request.context, [...reads, 'listing', 'product']);
      return request.queries.length ? model.rank(compute, weights, request) : [];
    },
  };
}

/** The weights that the job's seed gives. */
export async function initRankerWeights({ seed }: { seed: number }, { tensors, start }: Ranker) {
  const random = new SeededRandom(seed, 'weights');
  const randomWeights = initialWeights(tensors, random);
  return start ? start(randomWeights, random.fork('start')) : randomWeights;
}
