import * as z from 'zod';

// The pieces that rankers' option schemas have in common.

/** A count or a width, from 1 to `max`. */
export const sizeSchema = (max: number) => z.int().min(1).max(max);
export const lossWeightSchema = z.number().min(0).max(1e3);
export const roundsSchema = z.int().min(0).max(1e6);
export const dropoutSchema = z.number().min(0).lt(1);
/** A multiple of the job's learning rate. */
export const rateFactorSchema = z.number().positive().max(1e3);
/** `model.from`: a saved model to start from. */
export const fromSchema = z.string().min(1).optional();
/** `model.encoder`: the frozen sentence encoder, as a name on the Hugging Face Hub, a folder, or `hashed`. */
export const encoderSchema = z.string().min(1).optional();
