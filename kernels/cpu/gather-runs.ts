import type { Dim } from '../graph/shape.js';
import type { OnnxModelBuilder } from './onnx-builder.js';

/** Picks runs from a value that is read as `[channels, runs, batch]`. The index `runs` picks a run of `padValue`. */
export function gatherRuns(
  model: OnnxModelBuilder,
  value: string,
  [channels, runs, batch]: readonly [Dim, number, Dim],
  indices: number[],
  padValue = 0,
): string {
  let table = model.reshape(value, [channels, runs, batch]);
  if (indices.includes(runs)) {
    const extra = model.node('Expand', [model.constant('float32', padValue), model.shape([channels, 1, batch])]);
    table = model.node('Concat', [table, extra], { axis: 1 });
  }
  return model.node('Gather', [table, model.constant('int32', indices)], { axis: 1 });
}
