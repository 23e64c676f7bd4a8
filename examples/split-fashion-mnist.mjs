// Writes Fashion-MNIST as the folders of PNG files that four sites might hold, for examples/fedpdm-pretrained.yaml.
// Usage: node examples/split-fashion-mnist.mjs OUT [FOLDER_OF_IDX_FILES]

import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { encode } from 'fast-png';

const [out = 'sites', source = '/usr/share/datasets/fashion-mnist'] = process.argv.slice(2);

const CLASSES = ['t-shirt', 'trouser', 'pullover', 'dress', 'coat', 'sandal', 'shirt', 'sneaker', 'bag', 'boot'];
const MISSING_CLASSES = {
  north: ['trouser', 'coat', 'sneaker'],
  south: ['dress', 'sandal', 'bag'],
  east: ['t-shirt', 'bag', 'boot'],
  west: ['trouser', 'pullover', 'sandal'],
};
const IMAGES_PER_CLASS = 50;
const SIDE = 28;

/** Gives a function that writes a class's next unused images into a folder. */
function openSplit(split) {
  const read = (name, headerBytes) =>
    gunzipSync(readFileSync(join(source, `${split}-${name}.gz`))).subarray(headerBytes);
  const pixels = read('images-idx3-ubyte', 16);
  const labels = read('labels-idx1-ubyte', 8);
  const unusedRows = CLASSES.map((_, label) => [...labels.keys()].filter((row) => labels[row] === label));
  return (folder, name) => {
    mkdirSync(join(out, folder, name), { recursive: true });
    for (const row of unusedRows[CLASSES.indexOf(name)].splice(0, IMAGES_PER_CLASS)) {
      const data = pixels.subarray(row * SIDE * SIDE, (row + 1) * SIDE * SIDE);
      writeFileSync(join(out, folder, name, `${row}.png`), encode({ width: SIDE, height: SIDE, data, channels: 1 }));
    }
  };
}

const writeTraining = openSplit('train');
const writeTest = openSplit('t10k');
for (const name of CLASSES) {
  for (const [site, missing] of Object.entries(MISSING_CLASSES)) if (!missing.includes(name)) writeTraining(site, name);
  writeTest('all-classes', name);
}
console.log(`Wrote ${Object.keys(MISSING_CLASSES).join(', ')} and all-classes in ${out}`);
