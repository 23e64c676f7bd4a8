import { encodeRows } from '../../../datasets/encoding.js';
import { loadDataset } from '../../../datasets/node/load.js';
import { type Rows, subsetRows } from '../../../datasets/rows.js';
import type { DataSchema } from '../../../datasets/schema.js';
import { skipFrozenBackbone } from '../../../domains/classification/frozen-features.js';
import { openEngine } from '../../../kernels/node/open-engine.js';
import { buildClassifier } from '../../../models/classifiers/zoo.js';
import { importEncoder } from '../../../models/pretrained/node/import.js';
import { range } from '../../../shared/math.js';
import type { DatasetFiles } from './files.js';

const ENCODER = { name: 'encoder', from: 'timm/resnet18.a1_in1k', imageSize: 64 } as const;
const ROWS = { train: 5000, test: 2000 };

/** NumPy's format, version 1.0, whose header is padded to 128 bytes here. */
function encodeNpy(values: Float32Array | Int32Array, shape: readonly number[]): Uint8Array {
  const type = values instanceof Float32Array ? '<f4' : '<i4';
  const header = `${`{'descr': '${type}', 'fortran_order': False, 'shape': (${shape},)}`.padEnd(117)}\n`;
  const prefix = Buffer.from(`\x93NUMPY\x01\x00${String.fromCharCode(header.length)}\x00${header}`, 'latin1');
  return Buffer.concat([prefix, new Uint8Array(values.buffer)]);
}

/** A table of what a frozen ResNet-18 makes of Fashion-MNIST's first images, so that no trial has to run the backbone. */
export async function convertFashionFeatures(folder: string): Promise<DatasetFiles> {
  const images = (await loadDataset(folder)) as Record<keyof typeof ROWS, Rows>;
  const schema: DataSchema = { kind: 'image', shape: [1, 28, 28], classes: range(10).map(String) };
  const model = buildClassifier(ENCODER, schema, [], await importEncoder(ENCODER.from));
  const engine = await openEngine({ backend: 'cpu' });
  const files: DatasetFiles = {};
  try {
    for (const split of ['train', 'test'] as const) {
      const examples = encodeRows(subsetRows(images[split], range(ROWS[split])), schema);
      const { data } = await engine.scope((compute) => skipFrozenBackbone(compute, { model, data: examples }));
      const [width] = data.shape;
      const features = new Float32Array(data.size * width);
      for (const row of range(data.size)) data.write(row, features, row * width);
      files[`x_${split}.npy`] = encodeNpy(features, [data.size, width]);
      files[`y_${split}.npy`] = encodeNpy(Int32Array.from(data.labels), [data.size]);
    }
  } finally {
    await engine.close();
  }
  return files;
}
