import { formatShape, type Shape, sameShape } from '../../kernels/graph/shape.js';
import { Tensor } from '../../kernels/graph/tensor.js';
import { describeValue } from '../../shared/check-members.js';
import { inputError } from '../../shared/errors.js';
import type { Loss } from './loss.js';

/** Whether some operation between `outputs` and `result` has one operand of each of these shapes. */
function combinesShapes(result: Tensor, outputs: Tensor, shapes: readonly Shape[]): boolean {
  const tensors = new Set([result]);
  for (const { id, op, args } of tensors) {
    // Ids rise in the order of tracing, so these belong to the model.
    if (id <= outputs.id) continue;
    const broadcasts = op.kind === 'binary' || op.kind === 'where';
    if (broadcasts && shapes.every((shape) => args.some((arg) => sameShape(arg.shape, shape)))) return true;
    for (const arg of args) tensors.add(arg);
  }
  return false;
}

/** The same loss, which throws when it is traced unless it gives each row's loss or their mean. `subject` names it. */
export const withLossChecks =
  (loss: Loss, subject: string): Loss =>
  (outputs, labels) => {
    const result: unknown = loss(outputs, labels);
    const [batch] = labels.shape;
    const rowShapes = [[batch], [batch, 1]];
    const requirement = `${subject} must return a float32 tensor of shape [], [batch] or [batch, 1]`;
    if (!(result instanceof Tensor)) throw inputError(`${requirement}, not ${describeValue(result)}.`);
    // A mean would hide this mistake from the check of the result's shape.
    if (combinesShapes(result, outputs, rowShapes))
      throw inputError(
        `${subject} combines a [batch, 1] tensor with a [batch] one, which broadcasts to [batch, batch]. ` +
          'Use outputs.reshape(labels.shape), or reshape one to [1, -1] if you mean every pair of rows.',
      );
    if (result.dtype !== 'float32' || ![[], ...rowShapes].some((shape) => sameShape(result.shape, shape)))
      throw inputError(`${requirement}, not ${result.dtype} of shape ${formatShape(result.shape)}.`);
    return result;
  };
