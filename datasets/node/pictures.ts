import { join } from 'node:path';
import { CoveyError, inputError } from '../../shared/errors.js';
import { range } from '../../shared/records.js';
import { countOf } from '../../shared/tensor.js';
import { checkSize } from '../file.js';
import { imagesOf } from '../formats/array-rows.js';
import type { Picture } from '../formats/picture.js';
import type { Reading } from '../options.js';
import type { Dense } from '../rows.js';
import { listFolder, type Opener, wholeOf } from './files.js';

const PICTURE = /\.(png|jpe?g)(\.gz)?$/i;

export class MixedSizes extends CoveyError {}

export interface Found {
  readonly path: string;
  readonly label: string;
}

/** The images under a folder. Each one's label is the name of the subfolder that it is in, however deep. */
export async function findPictures(folder: string, label = '', depth = 0): Promise<Found[]> {
  const { files, folders } = await listFolder(folder);
  const found = [files.filter((name) => PICTURE.test(name)).map((name) => ({ path: join(folder, name), label }))];
  // A link may lead in a circle.
  for (const name of depth < 8 ? folders : [])
    found.push(await findPictures(join(folder, name), label || name.normalize(), depth + 1));
  return found.flat();
}

const isGrey = ({ height, width, at }: Picture) =>
  range(height * width).every((pixel) => at(pixel, 0) === at(pixel, 1) && at(pixel, 1) === at(pixel, 2));

/** Unless the job gives their shape, the images must be of one size, and have one channel if all are grey. */
export async function readPictures(
  source: string,
  found: readonly Found[],
  opener: Opener,
  { image, unlabelled }: Reading,
): Promise<Dense> {
  const { decodePicture, fitted } = await import('../formats/picture.js');
  const stray = unlabelled ? undefined : found.find(({ label }) => !label);
  if (stray) throw inputError(`${stray.path} has no class. Put each image in a folder that is named after its class.`);
  const images: Uint8Array[] = [];
  let sides = image?.slice(1);
  for (const { path, label } of found) {
    opener.note(label);
    const picture = decodePicture(await wholeOf(await opener.open(path)));
    const own = [picture.height, picture.width];
    sides ??= own;
    if (!image && String(own) !== String(sides)) {
      throw new MixedSizes(
        'input',
        `${path} is ${own.join(' x ')}, and ${found[0].path} is ${sides.join(' x ')}. To resize them all, set data.image to channels, height and width, such as [3, 64, 64].`,
      );
    }
    const shape = [image?.[0] ?? (isGrey(picture) ? 1 : 3), ...sides];
    checkSize(found.length * countOf(shape), `At ${sides.join(' x ')}, which data.image can lower, ${source}`);
    images.push(fitted(picture, shape));
  }
  const area = countOf(sides ?? []);
  const size = images.some(({ length }) => length > area) ? 3 * area : area;
  const pixels = new Uint8Array(images.length * size);
  for (const [i, each] of images.entries())
    for (let offset = 0; offset < size; offset += each.length) pixels.set(each, i * size + offset);
  const labels = found.map(({ label }) => (unlabelled ? '' : label));
  const files = unlabelled ? found.map(({ path }) => path) : undefined;
  return { ...imagesOf(source, [size / area, ...(sides ?? [])], pixels, labels), files };
}
