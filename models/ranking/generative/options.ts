import * as z from 'zod';
import { dropoutSchema, encoderSchema, fromSchema, sizeSchema } from '../option-schemas.js';

/** What every model that writes semantic IDs has. */
export const decoderKeys = {
  from: fromSchema,
  encoder: encoderSchema,
  /** An ID has one of `codes` at each of its `levels`. */
  levels: sizeSchema(8).default(3),
  codes: z.int().min(2).max(4096).default(64),
  layers: sizeSchema(64).default(2),
  width: sizeSchema(4096).default(64),
  heads: sizeSchema(64).default(4),
  /** Of the decoder's inputs. */
  dropout: dropoutSchema.default(0.1),
};

export const recommenderKeys = {
  ...decoderKeys,
  /** How many of the latest items it reads. */
  history: sizeSchema(256).default(10),
  beams: sizeSchema(1024).default(20),
};

export type SemanticIdDecoderOptions = z.output<z.ZodObject<typeof decoderKeys>>;
export type RecommenderOptions = z.output<z.ZodObject<typeof recommenderKeys>>;
