import * as z from 'zod';

export const imageSideSchema = z.int().min(1).max(4096);

/** A job's `data.resize`: torchvision's `Resize`, which is followed by a `CenterCrop` to `data.image`. */
export const resizeSchema = z.strictObject({
  /** The shorter side, or the height and width. By default those of `data.image`, so that nothing is cropped. */
  size: z.union([imageSideSchema, z.tuple([imageSideSchema, imageSideSchema])]).optional(),
  interpolation: z.enum(['bilinear', 'bicubic', 'nearest']).default('bilinear'),
});

export type ResizeOptions = z.output<typeof resizeSchema>;
