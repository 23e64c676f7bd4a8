import * as z from 'zod';
import { dropoutSchema, encoderSchema, fromSchema, sizeSchema } from '../option-ranges.js';

/** The options of every model that generates semantic IDs. */
export const decoderKeys = {
  from: fromSchema,
  encoder: encoderSchema,
  /** A semantic ID is a sequence of `levels` codes, each one of `codes`. */
  levels: sizeSchema(8).default(3),
  codes: z.int().min(2).max(4096).default(64),
  layers: sizeSchema(64).default(2),
  width: sizeSchema(4096).default(64),
  heads: sizeSchema(64).default(4),
  /** Dropout on the decoder's input embeddings. */
  dropout: dropoutSchema.default(0.1),
};

/** The options of the models that predict a user's next item. */
export const recommenderKeys = {
  ...decoderKeys,
  /** How many of the latest items the model reads. */
  history: sizeSchema(256).default(10),
  beams: sizeSchema(1024).default(20),
};

export type SemanticIdDecoderOptions = z.output<z.ZodObject<typeof decoderKeys>>;
export type RecommenderOptions = z.output<z.ZodObject<typeof recommenderKeys>>;
