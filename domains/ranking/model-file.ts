import * as z from 'zod';
import { type RankerOptions, rankerSchemas } from '../../models/ranking/options.js';
import type { RankerAssets } from '../../models/ranking/ranker.js';
import { inputError } from '../../shared/errors.js';
import { pickBy, selectByPrefix, withPrefix } from '../../shared/objects.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { rankerAssetsSchema } from './assets.js';

const BASE_PREFIX = 'base.';

export interface SavedRanker {
  readonly options: RankerOptions;
  readonly provisions: RankerAssets;
  readonly weights: Tensors;
}

/** What a model's file holds beside its weights. Of the encoder it has the name and the hashes. */
export const serializeRankerAssets = ({ base = {}, ...rest }: RankerAssets) => ({
  tensors: withPrefix(BASE_PREFIX, base),
  metadata: { provisions: JSON.stringify(rest) },
});

export function parseRankerFile(
  file: { tensors: Tensors; metadata: Record<string, string> },
  source: string,
): SavedRanker {
  const { tensors, metadata } = file;
  try {
    const base = selectByPrefix(BASE_PREFIX, tensors);
    return {
      options: z.discriminatedUnion('name', rankerSchemas).parse(JSON.parse(metadata.model)),
      provisions: rankerAssetsSchema.parse({
        ...JSON.parse(metadata.provisions),
        ...(Object.keys(base).length && { base }),
      }),
      weights: pickBy(tensors, (_, name) => !name.startsWith(BASE_PREFIX)),
    };
  } catch {
    throw inputError(`${source} does not describe a ranking model that this Covey knows.`);
  }
}
