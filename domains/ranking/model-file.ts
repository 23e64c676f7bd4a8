import * as z from 'zod';
import type { RankerAssets, RankerOptions } from '../../models/ranking/ranker.js';
import { inputError } from '../../shared/errors.js';
import { pickBy, selectByPrefix, withPrefix } from '../../shared/objects.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { decodeModelFile } from '../model-file.js';
import { rankerAssetsSchema } from './assets.js';

const BASE_PREFIX = 'base.';

export interface SavedRanker {
  /** Not yet checked against the ranker's own schema. */
  readonly options: RankerOptions;
  readonly provisions: RankerAssets;
  readonly weights: Tensors;
}

/** What a model's file holds beside its weights. Of the encoder it has the name and the hashes. */
export const serializeRankerAssets = ({ base = {}, ...rest }: RankerAssets) => ({
  tensors: withPrefix(BASE_PREFIX, base),
  metadata: { provisions: JSON.stringify(rest) },
});

export const unknownRankerError = (source: string) =>
  inputError(`${source} does not describe a ranking model that this Covey knows.`);

export function decodeRanker(bytes: Uint8Array, source: string): SavedRanker {
  const { tensors, metadata } = decodeModelFile(bytes, source);
  try {
    const base = selectByPrefix(BASE_PREFIX, tensors);
    return {
      options: z.looseObject({ name: z.string() }).parse(JSON.parse(metadata.model)),
      provisions: rankerAssetsSchema.parse({
        ...JSON.parse(metadata.provisions),
        ...(Object.keys(base).length && { base }),
      }),
      weights: pickBy(tensors, (_, name) => !name.startsWith(BASE_PREFIX)),
    };
  } catch {
    throw unknownRankerError(source);
  }
}
