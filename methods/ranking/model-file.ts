import * as z from 'zod';
import { inputError } from '../../shared/errors.js';
import { pickBy, underPrefix, withPrefix } from '../../shared/records.js';
import type { Tensors } from '../../shared/tensor.js';
import { type RankerOptions, rankerSchemas } from './options.js';
import type { Provisions } from './ranker.js';
import { provisionsSchema } from './zoo.js';

const BASE = 'base.';

export interface SavedRanker {
  readonly options: RankerOptions;
  readonly provisions: Provisions;
  readonly weights: Tensors;
}

/** What a model's file holds beside its weights. Of the encoder it has the name and the hashes. */
export const provisionsInFile = ({ base = {}, ...rest }: Provisions) => ({
  tensors: withPrefix(BASE, base),
  metadata: { provisions: JSON.stringify(rest) },
});

export function rankerInFile(
  file: { tensors: Tensors; metadata: Record<string, string> },
  source: string,
): SavedRanker {
  const { tensors, metadata } = file;
  try {
    const base = underPrefix(BASE, tensors);
    return {
      options: z.discriminatedUnion('name', rankerSchemas).parse(JSON.parse(metadata.model)),
      provisions: provisionsSchema.parse({
        ...JSON.parse(metadata.provisions),
        ...(Object.keys(base).length && { base }),
      }),
      weights: pickBy(tensors, (_, name) => !name.startsWith(BASE)),
    };
  } catch {
    throw inputError(`${source} does not describe a ranking model that this Covey knows.`);
  }
}
