import { expect, test } from 'vitest';
import { bestPsnr, fitDecoder, membershipAuc } from '../../applications/leakage-audit/metrics.js';
import { getThumbnailSize, makeThumbnails } from '../../applications/leakage-audit/thumbnails.js';
import { range } from '../../shared/math.js';
import { float32 } from '../../shared/tensor/tensor.js';
import { engineOf } from '../support/engines.js';
import { randomTensor } from '../support/tensors.js';

test('the decoder recovers an affine map, and clips to the range of pixels', async () => {
  const features = randomTensor([2000, 2]);
  const pixels = float32(
    range(2000).map((row) => 0.5 + 0.1 * features.data[2 * row] - 0.05 * features.data[2 * row + 1]),
    [2000, 1],
  );
  const { data } = await (await engineOf('cpu')).scope(async (compute) =>
    (await fitDecoder(compute, features, pixels))(float32([1, 1, 50, 0], [2, 2])),
  );
  expect([...data]).toEqual([expect.closeTo(0.55, 2), 1]);
});

test('an image that is off by a tenth from its nearest original has 20 dB', async () => {
  const psnr = await (await engineOf('cpu')).scope((compute) =>
    bestPsnr(compute, float32([0.1, 0.9], [1, 2]), float32([1, 1, 0, 1], [2, 2])),
  );
  expect(psnr).toBeCloseTo(20, 3);
});

test('AUC counts the pairs in which the member is nearer', () => {
  expect(membershipAuc([1, 2], [3, 4])).toBe(1);
  expect(membershipAuc([1, 3], [2, 3])).toBe(0.625);
  expect(membershipAuc([5], [5])).toBe(0.5);
});

test('a large colour image becomes the means of its blocks of pixels, over all channels', async () => {
  const shape = [3, 64, 35];
  const pixels = range(3 * 64 * 35);
  const images = { shape, size: 1, labels: Int32Array.of(0), write: (_, target, offset) => target.set(pixels, offset) };
  const { data } = await (await engineOf('cpu')).scope((compute) => makeThumbnails(compute, images));
  expect(getThumbnailSize(shape)).toEqual([32, 17]);
  const blockMeans = range(32).flatMap((y) => range(17).map((x) => 64 * 35 + (2 * y + 0.5) * 35 + 2 * x + 0.5));
  expect([...data]).toEqual(blockMeans.map((mean) => expect.closeTo(mean, 2)));
});
