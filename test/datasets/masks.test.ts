import { expect, test } from 'vitest';
import { loadDataset } from '../../datasets/node/load.js';
import { encodeMask } from '../../datasets/node/mask-files.js';
import { createReadOptions } from '../../datasets/read-options.js';
import { subsetRows } from '../../datasets/rows.js';
import { mapValues } from '../../shared/objects.js';
import { scratch } from '../support/files.js';
import { greyPng } from '../support/images.js';
import { OBJECTIVES_ORACLE } from '../support/objectives.js';
import { inputsOf, schemaOf } from '../support/tables.js';

const { classes, enlarged } = OBJECTIVES_ORACLE.masks;
const MASKS = mapValues(OBJECTIVES_ORACLE.masks.files, (text) => Buffer.from(text, 'base64'));
const image = greyPng(9, 5, 3);
const mask = MASKS['class indices'];
const binary = classes.map((value) => Number(value > 0));
const withVoid = classes.map((value) => (value === 2 ? -1 : value));

const load = (files, options) => loadDataset(scratch(files), createReadOptions({ task: 'segmentation', ...options }));
const labelsOf = (rows, options) => inputsOf(rows, schemaOf([rows], { task: 'segmentation', ...options })).y;

test.each([
  ['class indices', classes],
  ['16 bits', classes],
  ['a palette', classes],
  ['colours', classes],
  ['black and white', binary],
  ['one bit', binary],
  ['black and white in RGBA', binary],
  ['a palette of white and black', binary],
  ['a JPEG', binary, { masks: { threshold: 128 } }],
  ['a palette with void', withVoid],
  ['greys with void', withVoid, { masks: { ignore: 255 } }],
  ['greys with void', classes, { labels: ['0', '1', '255'] }],
  ['class indices', enlarged, { image: [1, 4, 8] }],
])('a mask of %s gives each pixel its class', async (form, expected, options = {}) => {
  const { train } = await load({ 'images/a.png': image, 'masks/a.png': MASKS[form] }, options);
  expect(labelsOf(train, options)).toEqual(expected);
});

test.each([
  ['train/images/a.jpg', 'train/masks/a.png', 'val/images/a.png', 'val/masks/a.png'],
  ['images/training/a.png', 'annotations/training/a.png', 'images/validation/b.png', 'annotations/validation/b.png'],
  ['train_images/a.png', 'train_masks/a_mask.png', 'test_images/b.png', 'test_masks/b_mask.png'],
  ['train/p1/a.png', 'train/p1/a_mask.png', 'test/p2/a.png', 'test/p2/a-seg.png'],
])('%s and %s are a pair, and so are the test files', async (trainImage, trainMask, testImage, testMask) => {
  const data = await load({ [trainImage]: image, [trainMask]: mask, [testImage]: image, [testMask]: greyPng(2, 5, 3) });
  expect(data.train.labels).toEqual(['["0","1","2"]']);
  expect(data.test.labels).toEqual(['["2"]']);
});

test("a subset keeps each image's own mask", async () => {
  const files = { 'images/a.png': image, 'masks/a.png': greyPng(2, 5, 3), 'images/b.png': image, 'masks/b.png': mask };
  expect(labelsOf(subsetRows((await load(files)).train, [1]))).toEqual(classes);
});

test.each([
  [
    { 'images/b.png': image, 'masks/c.png': mask },
    /1 image with no mask \(.*b\.png\) and 1 mask with no image \(.*c\.png\)/,
  ],
  [{ 'masks/a.png': greyPng(0, 3, 5) }, /masks.a\.png is 5 x 3, and its image .*a\.png is 3 x 5/],
  [{ 'masks/a_mask.png': mask }, /are masks of one image/],
  [{ 'masks/a.png': MASKS['greys with void'] }, /a\.png has the value 255, .* set data\.masks\.ignore/],
  [{ 'masks/a.png': MASKS['a JPEG'] }, /is a JPEG, .* set data\.masks\.threshold/],
  [{}, /a\.png has the value 2, and the classes are 0, 1/, { labels: ['0', '1'] }],
  [{}, /holds images and masks\. To train on those, set data\.task/, { task: 'auto' }],
])('a mismatch is named: %#', async (files, message, options = {}) => {
  await expect(load({ 'images/a.png': image, 'masks/a.png': mask, ...files }, options)).rejects.toThrow(message);
});

test('data.missing: drop leaves out an image with no mask, and says so', async () => {
  const { train } = await load(
    { 'images/a.png': image, 'masks/a.png': mask, 'images/b.png': image },
    { missing: 'drop' },
  );
  expect(train.labels).toHaveLength(1);
  expect(train.warnings[0]).toMatch(/Left out 1 image with no mask/);
});

test.each([[['0', '1']], [['0', '7', '300']], [['0', '#008000', '#800000']]])(
  'a predicted mask of the classes %j reads back as it was written',
  async (names) => {
    const indices = names.length === 2 ? binary : classes;
    const { train } = await load({
      'images/a.png': image,
      'masks/a.png': encodeMask(Uint8Array.from(indices), names, 3, 5),
    });
    expect(train.labels).toEqual([JSON.stringify(names)]);
    expect(labelsOf(train)).toEqual(indices);
  },
);

const pairsIn = (...folders) =>
  Object.fromEntries(
    folders.flatMap((folder) => [
      [`${folder}images/a.png`, image],
      [`${folder}masks/a.png`, mask],
    ]),
  );

test('a test folder never trains, though there is no training folder', async () => {
  const data = await load(pairsIn('', 'test/'));
  expect(data.train.labels).toHaveLength(1);
  expect(data.test.labels).toHaveLength(1);
});

test.each([
  [['train/', 'val/', 'test/'], /Left out 1 image in neither the training nor the test split, such as .*val/],
  [['train/', 'extra/'], /Left out 1 image in neither .*extra/],
  [['patient-1/', 'patient-2/'], /drawn at random from the subfolders/],
])('the folders %j get a warning', async (folders, message) => {
  expect((await load(pairsIn(...folders))).train.warnings[0]).toMatch(message);
});
