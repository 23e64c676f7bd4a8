// The modules that sentence-transformers puts after a text encoder, to make one vector of a text.
import * as z from 'zod';
import { concat, l2Normalize, maskLogits } from '../../kernels/graph/functions.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import { parseSettings, SettingError } from '../../shared/settings.js';
import { only, size } from '../language/config-keys.js';
import { unused } from './family.js';
import type { EncoderConfigs } from './network.js';
import { selectFirstToken } from './transformer-encoder.js';

/** `states` is [batch, time, width] and `mask` is [batch, time, 1]. */
type Pooling = (states: Tensor, mask: Tensor) => Tensor;

const sumTokens: Pooling = (states, mask) => states.mul(mask).sum({ axis: 1 });
const countTokens = (mask: Tensor) => mask.sum({ axis: 1 }).maximum(1);

/** In the order in which sentence-transformers joins them. Older configs have a `flag` for each, and newer ones list names. */
const POOLINGS = {
  cls: { flag: 'pooling_mode_cls_token', pool: selectFirstToken },
  max: { flag: 'pooling_mode_max_tokens', pool: (states, mask) => maskLogits(states, mask).max({ axis: 1 }) },
  mean: { flag: 'pooling_mode_mean_tokens', pool: (states, mask) => sumTokens(states, mask).div(countTokens(mask)) },
  mean_sqrt_len_tokens: {
    flag: 'pooling_mode_mean_sqrt_len_tokens',
    pool: (states, mask) => sumTokens(states, mask).div(countTokens(mask).sqrt()),
  },
} as const satisfies Record<string, { flag: string; pool: Pooling }>;

const POOLING_NAMES = Object.keys(POOLINGS) as (keyof typeof POOLINGS)[];
const poolingName = z.enum(POOLING_NAMES);

const poolingSchema = z.strictObject({
  pooling_mode: z.union([poolingName, z.array(poolingName)]).optional(),
  pooling_mode_cls_token: z.boolean().default(false),
  pooling_mode_max_tokens: z.boolean().default(false),
  pooling_mode_mean_tokens: z.boolean().default(true),
  pooling_mode_mean_sqrt_len_tokens: z.boolean().default(false),
  pooling_mode_weightedmean_tokens: only(false),
  pooling_mode_lasttoken: only(false),
  word_embedding_dimension: unused,
  embedding_dimension: unused,
  include_prompt: unused,
});

const modulesSchema = z.array(z.object({ type: z.string() }));
const settingsSchema = z.object({ max_seq_length: size.nullish(), do_lower_case: z.boolean().optional() });

export function readSentenceModules(files: NonNullable<EncoderConfigs['sentenceTransformers']>) {
  const modules = parseSettings(modulesSchema, files.modules, ['modules.json']).map(({ type }) =>
    type.split('.').at(-1),
  );
  if (!/^Transformer,Pooling(,Normalize)?$/.test(String(modules)))
    throw new SettingError(
      ['modules.json'],
      `it lists ${modules.join(', ')}. Covey has Transformer, then Pooling, and then Normalize or nothing.`,
    );
  const config = parseSettings(poolingSchema, files.pooling, ['Pooling/config.json']);
  const names = [config.pooling_mode ?? POOLING_NAMES.filter((name) => config[POOLINGS[name].flag])].flat();
  if (names.length === 0) throw new SettingError(['Pooling/config.json'], 'it turns every kind of pooling off.');
  const settings = parseSettings(settingsSchema, files.settings ?? {}, ['sentence_bert_config.json']);
  return {
    maxTokens: settings.max_seq_length,
    lowerCase: settings.do_lower_case,
    /** The pooled vector is this many times as wide as a token's state. */
    poolingCount: names.length,
    /** `mask` is [batch, time], with 0 at padding. */
    pool(states: Tensor, mask: Tensor): Tensor {
      const parts = names.map((name) => POOLINGS[name].pool(states, mask.reshape([...mask.shape, 1])));
      const pooled = concat(parts, 1);
      return modules.includes('Normalize') ? l2Normalize(pooled) : pooled;
    },
  };
}
