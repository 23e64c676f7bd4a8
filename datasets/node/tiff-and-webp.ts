import sharp from 'sharp';
import { inputError } from '../../shared/errors.js';
import type { NamedBytes } from '../data-file.js';
import { applyOrientation, checkImageSize, createSampleReader, type DecodedImage } from '../formats/image.js';

/** The array for each of libvips's types of sample. */
const SAMPLE_ARRAYS = {
  uchar: Uint8Array,
  char: Int8Array,
  ushort: Uint16Array,
  short: Int16Array,
  uint: Uint32Array,
  int: Int32Array,
  float: Float32Array,
  double: Float64Array,
};

/** The number of colour channels in each of libvips's colour spaces that is read. */
const COLOUR_CHANNELS: Readonly<Record<string, number>> = { 'b-w': 1, grey16: 1, srgb: 3, rgb16: 3, scrgb: 3, cmyk: 4 };

// Each image is decoded once, so libvips's cache would only hold memory.
sharp.cache(false);

/** Decodes a file's first image to the samples that it stores. As in Pillow, a colour profile is not applied. */
export async function decodeTiffOrWebp({ name, bytes }: NamedBytes): Promise<DecodedImage & { frames: number }> {
  // The size is checked below, before any pixel is unpacked. libtiff warns of every private tag.
  const image = sharp(bytes, { ignoreIcc: true, limitInputPixels: false, failOn: 'error' });
  const { width, height, channels, space, depth, orientation, pages = 1 } = await image.metadata();
  checkImageSize(name, width, height);
  if (!(channels <= COLOUR_CHANNELS[space] + 1 && depth in SAMPLE_ARRAYS))
    throw inputError(`${name} has ${channels} channels in the colour space "${space}". Save it as grey, RGB or CMYK.`);
  // sharp would clip these to 0.
  if (['char', 'short'].includes(depth) && (await image.stats()).channels.some(({ min }) => min < 0))
    throw inputError(
      `${name} has negative pixels of 8 or 16 bits, which cannot be read. Save it with 32 bits a pixel.`,
    );

  const { data, info } = await image
    .pipelineColourspace(space)
    .toColourspace(space)
    .raw({ depth })
    .toBuffer({ resolveWithObject: true });
  const buffer = data.buffer.slice(data.byteOffset, data.byteOffset + data.length) as ArrayBuffer;
  const values = new SAMPLE_ARRAYS[depth as keyof typeof SAMPLE_ARRAYS](buffer);
  const stored = createSampleReader(values, info.channels);
  const full = 2 ** (8 * values.BYTES_PER_ELEMENT) - 1;
  const fromInks = (pixel: number, channel: number) =>
    ((full - stored(pixel, channel)) * (full - stored(pixel, 3))) / full;
  const wideSamples = depth === 'float' || depth === 'double' ? 'floats' : 'integers';
  const samples = depth === 'uchar' ? 'bytes' : wideSamples;
  const upright = applyOrientation({ width, height, samples, at: space === 'cmyk' ? fromInks : stored }, orientation);
  return { ...upright, frames: pages };
}
