import * as z from 'zod';

export const sizeSchema = (max: number) => z.int().min(1).max(max);
export const lossWeightSchema = z.number().min(0).max(1e3);
export const roundsSchema = z.int().min(0).max(1e6);

/** What every model that writes semantic IDs has. */
export const decoderKeys = {
  from: z.string().min(1).optional(),
  /** A name on the Hugging Face Hub, a folder, or `hashed`. */
  encoder: z.string().min(1).optional(),
  /** An ID has one of `codes` at each of its `levels`. */
  levels: sizeSchema(8).default(3),
  codes: z.int().min(2).max(4096).default(64),
  layers: sizeSchema(64).default(2),
  width: sizeSchema(4096).default(64),
  heads: sizeSchema(64).default(4),
  /** Of the decoder's inputs. */
  dropout: z.number().min(0).lt(1).default(0.1),
};

export const recommenderKeys = {
  ...decoderKeys,
  /** How many of the latest items it reads. */
  history: sizeSchema(256).default(10),
  beams: sizeSchema(1024).default(20),
};

export type SemanticIdDecoderOptions = z.output<z.ZodObject<typeof decoderKeys>>;
export type RecommenderOptions = z.output<z.ZodObject<typeof recommenderKeys>>;
