import { existsSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import { sequentialBatches } from '../../../datasets/batches.js';
import { resizeAndCrop } from '../../../datasets/images/resize.js';
import { decodeImage } from '../../../datasets/node/decode-image.js';
import { readMaybeGzipped } from '../../../datasets/node/files.js';
import { IMAGE_SUFFIX } from '../../../datasets/node/images.js';
import { encodeMask } from '../../../datasets/node/mask-files.js';
import type { Prediction } from '../../../datasets/objectives/objective.js';
import { type DenseRows, type Rows, subsetRows } from '../../../datasets/rows.js';
import type { DataSchema } from '../../../datasets/schema.js';
import { inputError } from '../../../shared/errors.js';
import { describeFileError, writeAtomically } from '../../../shared/node/files.js';

// What `covey predict` writes for a segmentation: a PNG for each image.

/** Every pixel has a probability for each class, so only this many images are predicted at a time. */
const MASKS_AT_A_TIME = 32;

/** A mask is as large as its image. If the model saw only a crop, it is that of the crop, at the model's size. */
async function encodeMaskFor(image: string, prediction: Prediction, { resize }: DataSchema): Promise<Uint8Array> {
  const { mask, classes, ...own } = prediction as Extract<Prediction, { mask: unknown }>;
  const { height, width } = resize?.size ? own : await decodeImage(await readMaybeGzipped(image));
  const planar = { shape: [1, own.height, own.width], pixels: mask };
  const { pixels } = resizeAndCrop(planar, [1, height, width], { interpolation: 'nearest' });
  return encodeMask(pixels as Uint8Array, classes, height, width);
}

/** Writes each image's mask into `folder`, under the image's own path. No file is replaced, since it may be a true mask. */
export async function writeMasks(
  rows: DenseRows,
  folder: string,
  schema: DataSchema,
  predict: (rows: Rows) => Promise<Prediction[]>,
): Promise<{ file: string; mask: string }[]> {
  const written = (rows.files ?? []).map((file) => {
    const name = relative(file === rows.source ? dirname(file) : rows.source, file);
    return {
      file,
      mask: join(
        folder,
        name
          .replace(/^images[\\/]/i, '')
          .replace(IMAGE_SUFFIX, '')
          .concat('.png'),
      ),
    };
  });
  const taken = written.find(({ mask }) => existsSync(mask));
  if (taken) throw inputError(`${taken.mask} exists. Choose another --out.`);
  for (const batch of sequentialBatches(written.length, MASKS_AT_A_TIME)) {
    for (const [i, prediction] of (await predict(subsetRows(rows, batch))).entries()) {
      const { file, mask } = written[batch[i]];
      const bytes = await encodeMaskFor(file, prediction, schema);
      try {
        await mkdir(dirname(mask), { recursive: true });
        await writeAtomically(mask, bytes);
      } catch (error) {
        throw inputError(`Cannot write ${mask}: ${describeFileError(error)}.`);
      }
    }
  }
  return written;
}
