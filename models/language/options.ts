import * as z from 'zod';

const size = (max: number) => z.int().min(1).max(max);
const from = z.string().min(1);

export const loraSchema = z.strictObject({
  rank: size(1024).default(8),
  alpha: z.number().positive().max(1e6).default(16),
  /** The ends of the names of the layers to adapt. By default PEFT's choice for the family. One name needs no list. */
  targets: z
    .preprocess((value) => (typeof value === 'string' ? [value] : value), z.array(z.string().min(1)).min(1))
    .optional(),
  /** The fraction of the adapter's inputs that a training step drops. */
  dropout: z.number().min(0).lt(1).optional(),
});

export type LoraOptions = z.output<typeof loraSchema>;

export const quantizeSchema = z.enum(['int8', 'int4']);

const tokenizerSchema = z.strictObject({
  /** One token for each character, numbered in this order. By default one for each byte. */
  alphabet: z.string().min(1).optional(),
  /** Pairs of tokens that are joined, in order of priority. */
  merges: z.array(z.tuple([z.string().min(1), z.string().min(1)])).default([]),
});

export type TokenizerOptions = z.output<typeof tokenizerSchema>;

/** Replaces the language-model head with one that scores an answer. */
const reward = z.boolean().optional();

const fromScratch = {
  reward,
  from: from.optional(),
  layers: size(256).default(4),
  width: size(16384).default(128),
  heads: size(256).default(4),
  context: z
    .int()
    .min(2)
    .max(2 ** 20)
    .default(256),
  tokenizer: tokenizerSchema.prefault({}),
};

export const languageSchemas = [
  z.strictObject({ name: z.literal('gpt'), ...fromScratch }),
  z.strictObject({ name: z.literal('llama'), ...fromScratch, keyValueHeads: size(256).optional() }),
  z.strictObject({
    name: z.literal('pretrained'),
    /** Never sent to clients, who get the checkpoint from the server. */
    from: from.optional(),
    reward,
    /** `false` trains every weight. */
    lora: z.preprocess((value) => (value === true ? {} : value), z.union([z.literal(false), loraSchema])).optional(),
    /** Whether to put prompts through the checkpoint's chat template, if it has one. */
    chat: z.boolean().default(true),
    /** Stores the frozen weights in blocks of 8-bit or 4-bit integers. */
    quantize: quantizeSchema.optional(),
    /** The day that the chat template takes for today. By default the day on which the run began. */
    date: z.iso.date('write it as YYYY-MM-DD.').optional(),
  }),
] as const;

export type LanguageOptions = z.output<(typeof languageSchemas)[number]>;
export type ScratchOptions = Exclude<LanguageOptions, { name: 'pretrained' }>;

export const isLanguageOptions = (options: { name: string }): options is LanguageOptions =>
  languageSchemas.some(({ shape }) => shape.name.value === options.name);
