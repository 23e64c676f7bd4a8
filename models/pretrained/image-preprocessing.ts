// How a checkpoint says that images are prepared, and the layer that prepares them.
import * as z from 'zod';
import { clamp } from '../../kernels/graph/functions.js';
import { inputError } from '../../shared/errors.js';
import { parseSettings, SettingError } from '../../shared/settings.js';
import { only, size } from '../language/config-keys.js';
import type { Layer } from '../nn/layer.js';
import { resizeImages } from '../nn/resize.js';
import { type BuildContext, stateless, unused } from './family.js';
import type { ImagePreprocessing } from './network.js';

const FILE = 'preprocessor_config.json';

/** Pillow's numbers for its filters. */
const RESAMPLING = { 2: 'bilinear', 3: 'bicubic' } as const;

const sideSchema = z.union(
  [
    size,
    z.object({ shortest_edge: size }).transform(({ shortest_edge }) => shortest_edge),
    z
      .object({ height: size, width: size })
      .refine(({ height, width }) => height === width, 'Covey takes square images only.')
      .transform(({ height }) => height),
  ],
  'it must be a number, a shortest_edge, or an equal height and width.',
);

const perChannel = (value: z.ZodNumber) => z.union([value, z.array(value)]).optional();

const processorSchema = z.strictObject({
  image_processor_type: z.string().optional(),
  feature_extractor_type: z.string().optional(),
  do_resize: only(true),
  size: sideSchema.optional(),
  resample: z.literal([2, 3]).optional(),
  do_center_crop: z.boolean().optional(),
  crop_size: sideSchema.optional(),
  crop_pct: z.number().positive().max(1).optional(),
  do_rescale: only(true),
  rescale_factor: z
    .number()
    .refine((factor) => Math.abs(255 * factor - 1) < 1e-6, 'it must be 1/255.')
    .optional(),
  do_normalize: z.boolean().default(true),
  image_mean: perChannel(z.number()),
  image_std: perChannel(z.number().positive()),
  do_pad: only(false),
  do_convert_rgb: unused,
  default_to_square: unused,
  data_format: unused,
  processor_class: unused,
  use_square_size: only(false),
});

type ProcessorConfig = z.output<typeof processorSchema>;

/** ConvNeXt's processor stretches images of this size and above, and crops smaller ones. */
const CONVNEXT_STRETCH_SIZE = 384;

/** What each class of transformers makes of the settings. `mean` and `std` are its defaults. */
const PROCESSORS: Record<string, (c: ProcessorConfig) => Omit<ImagePreprocessing, 'kind' | 'channels'>> = {
  ViT: ({ size = 224, resample = 2 }) => ({ size, interpolation: RESAMPLING[resample], mean: [0.5], std: [0.5] }),
  ConvNext: ({ size = CONVNEXT_STRETCH_SIZE, resample = 3, crop_pct = 224 / 256 }) => ({
    size,
    cropFraction: size < CONVNEXT_STRETCH_SIZE ? crop_pct : undefined,
    interpolation: RESAMPLING[resample],
    mean: [0.5],
    std: [0.5],
  }),
  Bit: ({ size = 224, resample = 3, do_center_crop = true, crop_size = 224 }) => ({
    size: do_center_crop ? crop_size : size,
    cropFraction: do_center_crop ? Math.min(1, crop_size / size) : undefined,
    interpolation: RESAMPLING[resample],
    mean: [0.48145466, 0.4578275, 0.40821073],
    std: [0.26862954, 0.26130258, 0.27577711],
  }),
};

/** One value for each channel, of which there may be one for all. */
export function expandToChannels(values: number | readonly number[], channels: number, path: string[]): number[] {
  const list = [values].flat();
  if (list.length === 1) return Array(channels).fill(list[0]);
  if (list.length !== channels) throw new SettingError(path, `it has ${list.length} values for ${channels} channels.`);
  return list;
}

/** Reads a `preprocessor_config.json`. `usualProcessor` is the family's, for a file that names none. */
export function readImageProcessor(
  { configs, imageSize }: BuildContext,
  usualProcessor: 'ViT' | 'ConvNext' | 'Bit',
  channels: number,
): ImagePreprocessing {
  if (!configs.preprocessor)
    throw new SettingError([FILE], "it is missing. Save the model's image processor in the same folder.");
  const settings = Object.entries(configs.preprocessor).filter(
    ([key, value]) => value !== null && !key.startsWith('_'),
  );
  const config = parseSettings(processorSchema, Object.fromEntries(settings), [FILE]);
  const className = config.image_processor_type ?? config.feature_extractor_type ?? usualProcessor;
  const processor = className.replace(/(ImageProcessor|FeatureExtractor)\w*$/, '');
  if (!Object.hasOwn(PROCESSORS, processor))
    throw new SettingError([FILE], `it is a ${className}, and Covey has ${Object.keys(PROCESSORS).join(', ')}.`);
  const described = PROCESSORS[processor](config);
  const mean = config.do_normalize ? (config.image_mean ?? described.mean) : 0;
  const std = config.do_normalize ? (config.image_std ?? described.std) : 1;
  return {
    ...described,
    kind: 'image',
    channels,
    size: imageSize ?? described.size,
    mean: expandToChannels(mean, channels, [FILE, 'image_mean']),
    std: expandToChannels(std, channels, [FILE, 'image_std']),
  };
}

/** From images between 0 and 1 to what the checkpoint was trained on. */
export const prepareImages = ({ channels, size, interpolation, mean, std }: ImagePreprocessing): Layer =>
  stateless((images) => {
    if (images.shape[1] !== 1 && images.shape[1] !== channels)
      throw inputError(`model: it takes images of ${channels} channels or of one, and these have ${images.shape[1]}.`);
    const resized = resizeImages(images, size, { interpolation, antialias: true });
    // A cubic overshoots at sharp edges, and Pillow clips that.
    const pixels = resized === images ? images : clamp(resized, 0, 1);
    const toChannels = (values: readonly number[]) => images.trace.literal(values, [channels, 1, 1]);
    return pixels.sub(toChannels(mean)).div(toChannels(std));
  });
