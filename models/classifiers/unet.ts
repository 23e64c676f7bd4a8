import { concat } from '../../kernels/graph/functions.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import { inputError } from '../../shared/errors.js';
import { type Layer, type Pass, sequential } from '../nn/layer.js';
import { batchNorm, conv2d, convTranspose2d, flatten, maxPool, relu } from '../nn/layers.js';

const doubleConvolution = (inputs: number, outputs: number): Layer =>
  sequential({
    conv1: conv2d(inputs, outputs, 3, { padding: 1, bias: false }),
    bn1: batchNorm(outputs),
    relu1: relu,
    conv2: conv2d(outputs, outputs, 3, { padding: 1, bias: false }),
    bn2: batchNorm(outputs),
    relu2: relu,
  });

/** Repeats the last line or column, which pooling drops from an odd side. */
const padTo = (x: Tensor, axis: number, length: number) =>
  x.shape[axis] === length ? x : concat([x, x.slice(axis, length - 2, length - 1)], axis);

/** One resolution of the network, with all the lower ones inside it. It gives `channels[0]` channels at its input's size. */
function buildLevel(inputs: number, [width, ...deeper]: readonly number[]): Layer {
  const encode = doubleConvolution(inputs, width);
  if (deeper.length === 0) return sequential({ encode });
  const below = sequential({
    pool: maxPool(2),
    level: buildLevel(width, deeper),
    up: convTranspose2d(deeper[0], width, 2, { stride: 2 }),
  });
  const withSkipConnection: Layer = {
    tensors: below.tensors,
    forward(x: Tensor, pass: Pass) {
      const [, , height, breadth] = x.shape as number[];
      return concat([x, padTo(padTo(below.forward(x, pass), 2, height), 3, breadth)], 1);
    },
  };
  return sequential({ encode, below: withSkipConnection, decode: doubleConvolution(2 * width, width) });
}

/**
 * U-Net (Ronneberger et al., 2015), with padded convolutions and BatchNorm. `channels` has the width at each resolution.
 * It gives each image's `[classes, height, width]` logits as one row.
 */
export function buildUNet([inputs, ...sides]: readonly number[], classes: number, channels: readonly number[]): Layer {
  if (Math.min(...sides) < 2 ** (channels.length - 1))
    throw inputError(
      `model.channels: images of ${sides.join(' x ')} cannot be halved ${channels.length - 1} times. List fewer widths.`,
    );
  return sequential({ level: buildLevel(inputs, channels), head: conv2d(channels[0], classes, 1), flatten });
}
