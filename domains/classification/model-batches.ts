import { batchInputs, batchOf } from '../../datasets/batches.js';
import type { Examples } from '../../datasets/encoding.js';
import { BATCH } from '../../datasets/symbolic-batch-size.js';
import { symbolic } from '../../kernels/graph/shape.js';
import type { Classifier } from '../../models/classifiers/zoo.js';
import type { Layer } from '../../models/nn/layer.js';
import { trimPadding } from '../../models/pretrained/padding.js';

/** The types of a step's inputs, and how to read a batch of them. A text encoder's is only as long as its longest text. */
export function createBatchReader({ encoder }: Layer & Pick<Classifier, 'encoder'>, data: Examples) {
  const inputs = batchInputs(data);
  if (!encoder?.text) return { inputs, read: (rows: readonly number[]) => batchOf(data, rows) };
  return {
    inputs: { ...inputs, x: { ...inputs.x, shape: [BATCH, symbolic('time')] } },
    read(rows: readonly number[]) {
      const { x, y } = batchOf(data, rows);
      return { x: trimPadding(x), y };
    },
  };
}
