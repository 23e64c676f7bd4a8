import { gradients } from '../../kernels/graph/autodiff.js';
import { conv2d } from '../../kernels/graph/convolution.js';
import { oneHot } from '../../kernels/graph/functions.js';
import type { SlidingWindow } from '../../kernels/graph/ir.js';
import { padRank } from '../../kernels/graph/shape.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import { collectAncestors, type Traced } from '../../kernels/graph/trace.js';
import { range } from '../../shared/math.js';
import { mapValues } from '../../shared/objects.js';

// Gradients whose norm is bounded for each example, as DP-SGD needs them. Whoever chooses the weights can make one
// example's gradient overflow, and NaN in the result would give that example away. So such a gradient counts as zero.

const MAX_SQUARED_NORM = 1e30;
/** More than the squares that underflow can add up to, so that a product of two squared norms is never too small. */
const UNDERFLOW_MARGIN = 1e-30;
/** As in Opacus, it keeps the divisor from being 0. */
const NORM_EPSILON = 1e-6;

/** The factor that brings each gradient within the norm. `keep` zeroes the rows of a tensor whose gradient is not finite. */
function planClipping(squaredNorms: Tensor, clipNorm: number) {
  const { trace } = squaredNorms;
  const isBounded = trace.constant(MAX_SQUARED_NORM).greater(squaredNorms);
  const keep = (rows: Tensor) => rows.where(isBounded, 0);
  return { keep, factors: keep(trace.constant(clipNorm).div(squaredNorms.sqrt().add(NORM_EPSILON)).minimum(1)) };
}

const addAll = (terms: readonly Tensor[]) => terms.reduce((sum, term) => sum.add(term));

/** The gradient of a scalar loss, scaled down to `clipNorm`. It suits any model, since the whole batch is one unit. */
export function clipGradient(loss: Tensor, parameters: Traced, clipNorm: number): Traced {
  const whole = gradients(loss, parameters);
  const { keep, factors } = planClipping(addAll(Object.values(whole).map((each) => each.square().sum())), clipNorm);
  return mapValues(whole, (gradient) => keep(gradient).mul(factors));
}

/** The gradient of one parameter for each example: row i of `left` or, with `right`, the outer product of their rows i. */
interface ExampleGradients {
  readonly left: Tensor;
  readonly right?: Tensor;
}

const toRows = (tensor: Tensor) => tensor.reshape([tensor.shape[0], -1]);

/** [batch, channels, height, width] to [batch, channels * size * size, positions], by a filter for each place in the window. */
function unfold(image: Tensor, { size, stride, padding }: SlidingWindow): Tensor {
  const [batch, channels, height, width] = image.shape;
  const area = size * size;
  const filters = oneHot(image.trace.iota(area), area).reshape([area, 1, size, size]);
  const patches = conv2d(image.reshape([-1, 1, height, width]), filters, { stride, padding });
  return patches.reshape([batch, (channels as number) * area, -1]);
}

/** `output` is the one operation that reads the parameter, and `gradient` is that of the loss with respect to it. */
function traceExampleGradients(output: Tensor, gradient: Tensor): ExampleGradients {
  const { op, args } = output;
  const [input, parameter] = args;
  if (op.kind === 'matmul' && output.rank === 2 && op.transposeB && !op.transposeA)
    return { left: gradient, right: input };
  if (op.kind === 'conv' && input.shape[1] === parameter.shape[1]) {
    const byPosition = gradient.reshape([output.shape[0], output.shape[1], -1]);
    return { left: toRows(byPosition.matmul(unfold(input, op.window), { transposeB: true })) };
  }
  if (op.kind === 'binary' && op.f === 'add') {
    const biasShape = padRank(parameter.shape, output.rank);
    return {
      left: toRows(
        gradient.sum({ axis: range(output.rank).filter((i) => i > 0 && biasShape[i] === 1), keepDims: true }),
      ),
    };
  }
  throw new RangeError(`"${op.kind}" has no rule for per-example gradients`);
}

function findReader(graph: readonly Tensor[], parameter: Tensor): Tensor {
  const readers = graph.filter(({ args }) => args.includes(parameter));
  const [reader] = readers;
  if (readers.length === 1 && reader.op.kind === 'reshape') return findReader(graph, reader);
  if (readers.length === 1 && reader.args[1] === parameter) return reader;
  throw new RangeError('Per-example gradients need each parameter to be the second operand of one operation');
}

function computeSquaredNorms({ left, right }: ExampleGradients): Tensor {
  const sumSquares = (rows: Tensor) => rows.square().sum({ axis: 1, keepDims: true }).add(UNDERFLOW_MARGIN);
  return right ? sumSquares(left).mul(sumSquares(right)) : sumSquares(left);
}

/**
 * The sum of the examples' gradients, each scaled down to `clipNorm`, from one backward pass. `loss` must be the sum of the
 * examples' losses, under a network of linear and convolutional layers in which no example affects another. A linear
 * layer's gradients are never formed: Goodfellow, "Efficient Per-Example Gradient Computations", 2015.
 */
export function sumClippedGradients(loss: Tensor, parameters: Traced, clipNorm: number): Traced {
  const graph = collectAncestors([loss]);
  const outputs = mapValues(parameters, (parameter) => findReader(graph, parameter));
  const outputGradients = gradients(loss, outputs);
  const byExample = mapValues(outputs, (output, name) => traceExampleGradients(output, outputGradients[name]));
  const { keep, factors } = planClipping(addAll(Object.values(byExample).map(computeSquaredNorms)), clipNorm);
  return mapValues(byExample, ({ left, right }, name) => {
    const clipped = keep(left).mul(factors);
    const sum = right ? clipped.matmul(keep(right), { transposeA: true }) : clipped.sum({ axis: 0 });
    return sum.reshape(parameters[name].shape);
  });
}
