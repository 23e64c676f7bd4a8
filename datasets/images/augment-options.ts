import * as z from 'zod';

const intervalOf = (bound: z.ZodNumber) =>
  z.tuple([bound, bound]).refine(([low, high]) => low <= high, 'the lower bound must come first.');
const fraction = z.number().min(0).max(1);
const flipSchema = z.number({ error: 'it must be a probability, such as 0.5.' }).min(0).max(1);

/** A job's `train.augment`. The names and defaults are torchvision's, and the transforms run in this order. */
export const augmentSchema = z.strictObject({
  randomResizedCrop: z
    .strictObject({
      /** The crop's share of the image's area. */
      scale: intervalOf(z.number().positive().max(1)).default([0.08, 1]),
      /** The crop's width over its height. */
      ratio: intervalOf(z.number().min(0.01).max(100)).default([3 / 4, 4 / 3]),
    })
    .optional(),
  /** Pads each side by this many pixels, and crops the image's own size out of that. */
  randomCrop: z.strictObject({ padding: z.int().min(0).max(4096) }).optional(),
  horizontalFlip: flipSchema.optional(),
  verticalFlip: flipSchema.optional(),
  /** The largest angle in either direction, in degrees. */
  rotation: z.number().min(0).max(180).optional(),
  /** The factor is drawn from 1 plus or minus this. */
  brightness: fraction.optional(),
  contrast: fraction.optional(),
});

export type AugmentOptions = z.output<typeof augmentSchema>;
