// What a file says of the parts of a module that were not meant to train, and what it cannot say.

import type { Tensors } from '../../../shared/tensor/tensor.js';
import { getModuleName, trainable } from '../../nn/layer.js';
import { freezeTensors } from '../../training/freeze.js';
import { quoteNames, type RecoveredGraph } from './state-dict.js';

/**
 * Gives the role `frozen` to what the job's `train.freeze` picks, and to the statistics of a BatchNorm that was in eval mode
 * while another was training.
 */
export function applyFreezing(
  weights: Tensors,
  { updatedStatistics }: RecoveredGraph,
  patterns: readonly string[] | undefined,
): { weights: Tensors; notes: string[] } {
  const afterJob = freezeTensors(weights, patterns);
  const idleStatistics = Object.keys(afterJob).filter(
    (name) => afterJob[name].role === 'statistic' && !updatedStatistics.has(name),
  );
  const idleLayers = quoteNames([...new Set(idleStatistics.map(getModuleName))]);
  const notes: string[] = [];
  if (!patterns && Object.keys(trainable(weights)).length > 0)
    notes.push(
      'ONNX does not record requires_grad=False, so every parameter trains. To keep some as they are, name them in train.freeze.',
    );
  if (idleStatistics.length === 0) return { weights: afterJob, notes };
  if (updatedStatistics.size > 0) {
    notes.push(`BatchNorm ${idleLayers} was in eval mode while another was training, so its statistics stay frozen.`);
    return { weights: freezeTensors(afterJob, idleStatistics), notes };
  }
  notes.push(
    `BatchNorm ${idleLayers} was exported in eval mode, and the file cannot say whether it was meant to stay so. It will train on each batch's statistics. To keep its own, add "${idleStatistics[0]}" or the whole layer to train.freeze.`,
  );
  return { weights: afterJob, notes };
}
