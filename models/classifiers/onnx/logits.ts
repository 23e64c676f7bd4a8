// Covey's losses and predictions take logits, and many modules end in the function that turns those into probabilities.

import { multiplyDims, resolveDim } from '../../../kernels/graph/shape.js';
import type { Tensor } from '../../../kernels/graph/tensor.js';
import { collectAncestors } from '../../../kernels/graph/trace.js';

const isUnary = ({ op }: Tensor, f: string) => op.kind === 'unary' && op.f === f;

const skipRearranging = (x: Tensor): Tensor =>
  x.op.kind === 'reshape' || x.op.kind === 'transpose' ? skipRearranging(x.args[0]) : x;

const isSoftmax = (x: Tensor) => isUnary(x, 'exp') && skipRearranging(x.args[0]).op.kind === 'logSoftmax';

/** The logits behind a final activation, and its name. A softmax's logarithm serves as its logits. */
function undoActivation(y: Tensor): { logits: Tensor; name: string } | undefined {
  const last = y.op.kind === 'reshape' ? y.args[0] : y;
  const [input] = last.args;
  if (isUnary(last, 'sigmoid')) return { logits: input, name: 'Sigmoid' };
  if (isUnary(last, 'log') && isUnary(input, 'sigmoid')) return { logits: input.args[0], name: 'LogSigmoid' };
  return isSoftmax(last) ? { logits: input, name: 'Softmax' } : undefined;
}

/** A bound on the magnitude of a tensor's values, from those of its arguments. */
function boundMagnitude(x: Tensor, bounds: number[]): number {
  const { op, args } = x;
  const [a, b] = bounds;
  switch (op.kind) {
    case 'constant':
      return Math.abs(op.value);
    case 'reshape':
    case 'transpose':
    case 'slice':
    case 'broadcast':
    case 'concat':
      return Math.max(...bounds);
    case 'unary':
      return op.f === 'sigmoid' || op.f === 'tanh' || isSoftmax(x) ? 1 : Infinity;
    case 'reduce':
      return a * resolveDim(multiplyDims(op.axes.map((axis) => args[0].shape[axis])), { batch: Infinity });
    case 'binary':
      if (op.f === 'add' || op.f === 'sub') return a + b;
      if (op.f === 'mul') return a * b;
      return op.f === 'div' && args[1].op.kind === 'constant' ? a / b : Infinity;
    default:
      return Infinity;
  }
}

/** 1 - p has a bound of 2, although it is a probability. */
const MAX_SQUASHED_BOUND = 2;

function isSquashed(y: Tensor): boolean {
  const bounds = new Map<Tensor, number>();
  for (const x of collectAncestors([y]))
    bounds.set(
      x,
      boundMagnitude(
        x,
        x.args.map((arg) => bounds.get(arg) as number),
      ),
    );
  return (bounds.get(y) as number) <= MAX_SQUASHED_BOUND;
}

/** A model's outputs as logits, with a warning if they were something else. */
export function recoverLogits(y: Tensor): { logits: Tensor; note?: string } {
  const undone = undoActivation(y);
  if (undone)
    return {
      logits: undone.logits.reshape(y.shape),
      note: `The model ends in ${undone.name}, which Covey leaves out: it trains the values before it, as logits or as a regression's value.`,
    };
  if (!isSquashed(y)) return { logits: y };
  return {
    logits: y,
    note: "The model's outputs come from a Sigmoid, Softmax or Tanh, and so stay small. Covey reads them as logits, so it cannot become confident. End the model with a linear layer.",
  };
}
