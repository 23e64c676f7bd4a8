import * as z from 'zod';
import { catalogueSchema } from '../../datasets/ranking/catalogue.js';
import type { RankingRecord } from '../../datasets/ranking/records.js';
import { initialWeights } from '../../models/layer.js';
import { encoderManifestSchema, type OpenEncoder } from '../../models/text/encoder.js';
import { hashedEncoder } from '../../models/text/hashed.js';
import type { Assets } from '../../shared/assets.js';
import { inputError } from '../../shared/errors.js';
import { SeededRandom } from '../../shared/random.js';
import { type HostTensor, isTensor } from '../../shared/tensor.js';
import { decodeTree, encodeTree } from '../../shared/tree.js';
import type { RankerOptions } from './options.js';
import type { Provisions, Ranker, RankerDefinition, Supplies } from './ranker.js';

const definitions = {
  elstar: () => import('../elstar/model.js'),
  unifar: () => import('../unifar/model.js'),
  't-mkr': () => import('../t-mkr/model.js'),
  'fair-moe': () => import('../fair-moe/model.js'),
  'unpair-gr': () => import('../unpair-gr/model.js'),
  lasar: () => import('../lasar/model.js'),
  calir: () => import('../calir/model.js'),
  realign: () => import('../realign/model.js'),
  'intent-anony': () => import('../intent-anony/model.js'),
  'pre-route': () => import('../pre-route/model.js'),
};

export const findRanker = async ({ name }: RankerOptions) => (await definitions[name]()).default as RankerDefinition;

export const provisionsSchema = z.object({
  catalogue: catalogueSchema,
  encoder: encoderManifestSchema.optional(),
  base: z.record(z.string(), z.custom<HostTensor>(isTensor)).optional(),
});

export const encodeProvisions = ({ catalogue, encoder, base }: Provisions) => encodeTree({ catalogue, encoder, base });
export const decodeProvisions = (bytes: Uint8Array): Provisions => provisionsSchema.parse(decodeTree(bytes));

/** Where a process keeps an encoder's files, how it runs them, and any language model of its own. */
export interface EncoderHost {
  readonly assets?: Assets;
  readonly openEncoder?: OpenEncoder;
  readonly chat?: Supplies['chat'];
}

export async function openSupplies(
  provisions: Provisions,
  { assets, openEncoder, chat }: EncoderHost,
): Promise<Supplies> {
  const { encoder } = provisions;
  if (!encoder?.files) return { ...provisions, chat, text: encoder && hashedEncoder(encoder.width) };
  if (!assets || !openEncoder) throw inputError('The model needs a text encoder, and this client cannot run one.');
  return { ...provisions, chat, text: await openEncoder({ ...encoder, files: encoder.files }, assets) };
}

const KINDS = {
  impression: 'a user\'s "history"',
  search: 'a search',
  paper: 'a paper',
  fact: 'a fact',
  listing: 'a listing',
  product: 'a product',
  post: 'a "post"',
};

export function buildRanker({ build, reads }: RankerDefinition, options: RankerOptions, supplies: Supplies): Ranker {
  const behaviour = build(options, supplies);
  const { text: _, chat: __, ...provisions } = supplies;
  const expect = (records: readonly RankingRecord[], kinds: typeof reads) => {
    const odd = records.find(({ kind }) => !kinds.includes(kind));
    if (odd)
      throw inputError(`${odd.where}: this is ${KINDS[odd.kind]}, and ${options.name} needs ${KINDS[kinds[0]]}.`);
  };
  return {
    ...behaviour,
    kind: 'ranking',
    options,
    provisions,
    check(data) {
      // One layout serves several models, of which some have no use for what it says of the items.
      expect(data.all, data.size ? [...reads, 'listing', 'product'] : reads);
      behaviour.check(data);
    },
    async rank(compute, weights, asked) {
      expect(asked.queries, reads.slice(0, 1));
      expect(asked.context, [...reads, 'listing', 'product']);
      return asked.queries.length ? behaviour.rank(compute, weights, asked) : [];
    },
  };
}

/** The weights that the job's seed gives. */
export async function startingWeightsOf({ seed }: { seed: number }, { tensors, start }: Ranker) {
  const random = new SeededRandom(seed, 'weights');
  const drawn = initialWeights(tensors, random);
  return start ? start(drawn, random.fork('start')) : drawn;
}
