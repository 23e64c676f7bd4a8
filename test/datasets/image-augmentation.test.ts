import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { createAugmenter } from '../../datasets/images/augment.js';
import { augmentSchema } from '../../datasets/images/augment-options.js';
import * as transforms from '../../datasets/images/transforms.js';
import { IGNORED_PIXEL } from '../../datasets/masks.js';
import { resolveJob } from '../../jobs/resolve.js';
import { mean, range } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { float32, int32 } from '../../shared/tensor/tensor.js';
import { runInMemory } from '../../testing/run-in-memory.js';
import { runMethod } from '../support/methods.js';

const torchvision = JSON.parse(readFileSync(packagePath('test', 'fixtures', 'images', 'transformed.json')));

test.each([
  ['flipHorizontally', transforms.flipHorizontally, []],
  ['flipVertically', transforms.flipVertically, []],
  ['cropPadded', transforms.cropPadded, [-1, 2]],
  ['rotate', transforms.rotate, [25]],
  ['cropResized', transforms.cropResized, [{ top: 1, left: 2, height: 4, width: 5 }]],
  ['adjustBrightness', transforms.adjustBrightness, [1.4]],
  ['adjustContrast', transforms.adjustContrast, [1.6]],
])("%s gives torchvision's pixels", (name, transform, args) => {
  const planes = {
    height: 6,
    width: 9,
    pixels: Float32Array.from(torchvision.image),
    fill: 0,
    interpolation: 'bilinear',
  };
  const result = [...transform(planes, ...args)];
  expect(result).toEqual(torchvision[name].map((value) => expect.closeTo(value, 5)));
});

test('brightness does not clip floats to 0..1 if they were not within it', () => {
  const planes = { height: 1, width: 3, pixels: Float32Array.of(-2, 1, 4) };
  expect([...transforms.adjustBrightness(planes, 0.75)]).toEqual([-1.5, 0.75, 3]);
});

const SIDE = 8;
const AREA = SIDE * SIDE;

/** Augments images whose pixels count from 1, each with a mask of the same numbers. Gives each one's pixels and mask. */
function augmentRamps(options, count, random = new SeededRandom(1)) {
  const values = range(count * AREA).map((i) => 1 + (i % AREA));
  const batch = { x: float32(values, [count, 1, SIDE, SIDE]), y: int32(values, [count, SIDE, SIDE]) };
  createAugmenter(augmentSchema.parse(options), random)(batch);
  const slice = ({ data }, row) => [...data.subarray(row * AREA, (row + 1) * AREA)];
  return range(count).map((row) => ({ pixels: slice(batch.x, row), mask: slice(batch.y, row) }));
}

describe('draws', () => {
  test('flip each image with the given probability', () => {
    const flipped = augmentRamps({ horizontalFlip: 0.25 }, 1000).map(({ pixels }) => Number(pixels[0] === SIDE));
    expect(mean(flipped)).toBeCloseTo(0.25, 1);
  });

  test('reach every offset within the padding, and no other', () => {
    const centres = augmentRamps({ randomCrop: { padding: 1 } }, 200).map(({ pixels }) => pixels[3 * SIDE + 3]);
    expect(new Set(centres)).toEqual(new Set([19, 20, 21, 27, 28, 29, 35, 36, 37]));
  });

  test('crop the given share of the area', () => {
    const [{ mask }] = augmentRamps({ randomResizedCrop: { scale: [0.25, 0.25], ratio: [1, 1] } }, 1);
    expect(new Set(mask).size).toBe(AREA / 4);
  });

  test('fall back on the centre if no crop of the ratio fits', () => {
    const [{ mask }] = augmentRamps({ randomResizedCrop: { scale: [1, 1], ratio: [4, 4] } }, 1);
    expect(new Set(mask)).toEqual(new Set(range(2 * SIDE).map((i) => 3 * SIDE + 1 + i)));
  });

  test('do not depend on how rows are batched', () => {
    const options = { randomResizedCrop: {}, rotation: 30, contrast: 0.5 };
    const random = new SeededRandom(1);
    expect([...augmentRamps(options, 2, random), ...augmentRamps(options, 3, random)]).toEqual(
      augmentRamps(options, 5),
    );
  });
});

describe('a mask', () => {
  test('moves with its image, and is ignored where the image is padded', () => {
    const rows = augmentRamps({ randomCrop: { padding: 2 }, horizontalFlip: 0.5, verticalFlip: 0.5, rotation: 45 }, 20);
    const masks = rows.flatMap(({ mask }) => mask);
    expect(masks).toContain(IGNORED_PIXEL);
    expect(masks).toEqual(rows.flatMap(({ pixels }) => pixels.map((value) => value || IGNORED_PIXEL)));
  });

  test('is left alone by brightness and contrast', () => {
    const [{ pixels, mask }] = augmentRamps({ brightness: 0.5, contrast: 0.5 }, 1);
    expect(mask).toEqual(range(AREA).map((i) => i + 1));
    expect(pixels).not.toEqual(mask);
  });
});

describe('train.augment', () => {
  const run = (augment, lr = 0.02) =>
    runMethod('fedavg', { model: 'linear', train: { batchSize: 8, optimizer: { lr }, augment } });
  const augment = { verticalFlip: 0.5, rotation: 20, brightness: 0.3 };

  test('changes the model, by the same bits each time', async () => {
    const { model } = await run(augment);
    expect((await run(augment)).model).toEqual(model);
    expect((await run(undefined)).model).not.toEqual(model);
  });

  test('leaves test rows alone', async () => {
    // At this rate the weights stay as they start, so only the test images could change the loss.
    const [plain, augmented] = [await run(undefined, 1e-30), await run(augment, 1e-30)];
    expect(augmented.metrics.loss).toBe(plain.metrics.loss);
  });

  test('is refused for a table', async () => {
    const clients = { a: range(20).map((x) => ({ x, label: x % 2 })) };
    await expect(runInMemory({ train: { augment } }, { clients })).rejects.toThrow(
      'train.augment: only images can use this, and the job trains on table data',
    );
  });

  test('is refused for a language model', async () => {
    await expect(resolveJob({ model: 'llama', train: { augment } })).rejects.toThrow(
      'train.augment: only a classifier can use this',
    );
  });
});
