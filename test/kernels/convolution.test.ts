import { describe, expect, test } from 'vitest';
import { gradients } from '../../kernels/graph/autodiff.js';
import { conv2d, convTranspose2d } from '../../kernels/graph/convolution.js';
import { concat } from '../../kernels/graph/functions.js';
import { symbolic } from '../../kernels/graph/shape.js';
import { traceStep } from '../../kernels/graph/trace.js';
import { range } from '../../shared/math.js';
import { engineOf, fastBackends } from '../support/engines.js';
import { expectClose, randomTensor } from '../support/tensors.js';

const part = (x, axis, index, count) =>
  x.slice(axis, (index * x.shape[axis]) / count, ((index + 1) * x.shape[axis]) / count);

/** Each group on its own, through `convolve`. */
const groupByGroup =
  (convolve) =>
  (x, w, { groups = 1, ...options }) =>
    concat(
      range(groups).map((group) => convolve(part(x, 1, group, groups), part(w, 0, group, groups), options)),
      1,
    );

/** The textbook form: spread the pixels `stride` apart, pad them, and convolve with the flipped filters. */
function spreadAndConvolve(x, w, { stride = 1, padding = 0, outputPadding = 0 }) {
  const size = w.shape[2];
  const take = (tensor, axis, positions) =>
    concat(
      positions.map((at) => (at === undefined ? tensor.slice(axis, 0, 1).mul(0) : tensor.slice(axis, at, at + 1))),
      axis,
    );
  const margin = size - 1 - padding;
  const spread = (tensor, axis) => {
    const length = tensor.shape[axis];
    const positions = range((length - 1) * stride + 1 + 2 * margin + outputPadding).map((i) => (i - margin) / stride);
    return take(
      tensor,
      axis,
      positions.map((at) => (Number.isInteger(at) && at >= 0 && at < length ? at : undefined)),
    );
  };
  const flip = (tensor, axis) => take(tensor, axis, range(size).reverse());
  return conv2d(spread(spread(x, 2), 3), flip(flip(w, 2), 3).transpose([1, 0, 2, 3]));
}

const grouped = [conv2d, groupByGroup(conv2d)];
const transposed = [convTranspose2d, groupByGroup(spreadAndConvolve)];
const cases = {
  'grouped convolution': [...grouped, [4, 5, 4], [6, 2, 3, 3], { groups: 2, padding: 1 }],
  'depthwise convolution': [...grouped, [3, 6, 5], [3, 1, 3, 3], { groups: 3, stride: 2, padding: 1 }],
  'transposed convolution': [...transposed, [2, 3, 2], [2, 3, 3, 3], { stride: 2, padding: 1, outputPadding: 1 }],
  'grouped transposed convolution': [...transposed, [4, 2, 3], [4, 3, 2, 2], { groups: 2, stride: 3 }],
};

describe.each(Object.entries(cases))('%s', (_, [convolve, definition, image, filters, options]) => {
  const values = { x: randomTensor([3, ...image], 'x'), w: randomTensor(filters, 'w') };
  const types = { x: { dtype: 'float32', shape: [symbolic('n'), ...image] }, w: values.w };

  const run = async (backend, f) =>
    (await engineOf(backend)).scope(async (compute) =>
      (await compute.load({})).step(types, (inputs) => {
        const y = f(inputs.x, inputs.w, options);
        return { y, ...gradients(y.sin().sum(), inputs) };
      })(values),
    );

  test.each(['reference', ...fastBackends])('has the values and gradients of its definition on %s', async (backend) =>
    expectClose(await run(backend, convolve), await run('reference', definition), 1e-5),
  );
});

test.each([
  ['channels that need groups', (x, w) => conv2d(x, w), /\[1, 4, 3, 3\] with \[4, 2, 2, 2\]$/],
  ['the wrong number of groups', (x, w) => conv2d(x, w, { groups: 4 }), /in 4 groups/],
  ['filters that do not divide', (x, w) => convTranspose2d(x, w, { groups: 3 }), /in 3 groups/],
  ['an output padding of a whole stride', (x, w) => convTranspose2d(x, w, { outputPadding: 1 }), /output padding of 1/],
  ['a padding that leaves nothing', (x, w) => convTranspose2d(x, w, { padding: 2 }), /leaves nothing/],
])('a convolution with %s is refused', (_, convolve, message) => {
  const types = { x: { dtype: 'float32', shape: [1, 4, 3, 3] }, w: { dtype: 'float32', shape: [4, 2, 2, 2] } };
  expect(() => traceStep({}, types, ({ x, w }) => ({ y: convolve(x, w) }))).toThrow(message);
});
