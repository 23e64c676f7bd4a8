import { concat, dropout } from '../../kernels/graph/functions.js';
import { normalize, weightedRmsNorm } from '../../kernels/graph/normalization.js';
import { type Rotation, rotationBy } from '../../kernels/graph/rotation.js';
import { requireFixedDim } from '../../kernels/graph/shape.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import { float32 } from '../../shared/tensor/tensor.js';
import type { Layer, ParameterSpec, Pass } from '../nn/layer.js';
import { constantParameter, linear } from '../nn/layers.js';
import type { Rope } from './rope.js';

/** The standard deviation of GPT-2's initial weights, which Llama shares. */
export const INIT_STD = 0.02;

export interface Projection extends Layer {
  readonly inputs: number;
  readonly outputs: number;
}

/** A linear layer on [rows, inputs]. GPT-2 stores its weights as [inputs, outputs], the other way round from everyone else. */
export function projection(inputs: number, outputs: number, { bias = false, inputsFirst = false }): Projection {
  const weight: ParameterSpec = {
    dtype: 'float32',
    shape: inputsFirst ? [inputs, outputs] : [outputs, inputs],
    role: 'trainable',
    initial: (random) => INIT_STD * random.normal(),
  };
  return {
    inputs,
    outputs,
    tensors: bias ? { weight, bias: constantParameter([outputs], 0, 'trainable') } : { weight },
    forward(x, pass) {
      const y = x.matmul(pass.get('weight'), { transposeB: !inputsFirst });
      return bias ? y.add(pass.get('bias')) : y;
    },
  };
}

/**
 * LoRA (Hu et al., 2021), with PEFT's names and starting values: the layer plus `scale` B A x, where B starts at zero. A
 * training pass drops values of the adapter's input, and never of the layer's own.
 */
export function withLora(base: Projection, rank: number, scale: number, dropoutRate = 0): Projection {
  const loraTensors = {
    'lora_A.weight': linear(base.inputs, rank).tensors.weight,
    'lora_B.weight': constantParameter([base.outputs, rank], 0, 'trainable'),
  };
  return {
    ...base,
    tensors: { ...base.tensors, ...loraTensors },
    forward(x, pass) {
      const [a, b] = Object.keys(loraTensors).map((name) => pass.get(name));
      const input = pass.seed ? dropout(x, dropoutRate, pass.seed) : x;
      // The scale is applied to the low-rank activation, which has the fewest elements.
      return input
        .matmul(a, { transposeB: true })
        .mul(scale)
        .matmul(b, { transposeB: true })
        .add(base.forward(x, pass));
    },
  };
}

/**
 * LayerNorm that multiplies by the reciprocal of the deviation, where `layerNorm` in nn/layers.ts divides by it. The two round
 * differently, so swapping one for the other changes a trained model's bits.
 */
export const reciprocalLayerNorm = (width: number, epsilon: number): Layer => ({
  tensors: { weight: constantParameter([width], 1, 'trainable'), bias: constantParameter([width], 0, 'trainable') },
  forward: (x, pass) => normalize(x, { centered: true, epsilon }).mul(pass.get('weight')).add(pass.get('bias')),
});

export const rmsNorm = (width: number, epsilon: number): Layer => ({
  tensors: { weight: constantParameter([width], 1, 'trainable') },
  forward: (x, pass) => weightedRmsNorm(x, pass.get('weight'), epsilon),
});

export const zeroCenteredRmsNorm = (width: number, epsilon: number): Layer => ({
  tensors: { weight: constantParameter([width], 0, 'trainable') },
  forward: (x, pass) => weightedRmsNorm(x, pass.get('weight').add(1), epsilon),
});

/** RoPE (Su et al., 2021) for [rows, heads, width] at `positions` [rows]. */
function rotaryEmbedding(positions: Tensor, frequencies: Tensor): Rotation {
  const unwrappedAngle = positions.cast('float32').reshape([-1, 1, 1]).mul(frequencies);
  // Wrapping into ±pi rounds the angle, so leaving it out would change a trained model's bits.
  const angle = unwrappedAngle.sub(
    unwrappedAngle
      .div(2 * Math.PI)
      .add(0.5)
      .floor()
      .mul(2 * Math.PI),
  );
  return rotationBy(angle);
}

/** RoPE with its scaling. Its frequencies are `constants`, whose names begin with `name`. */
export function rotaryLayer(name: string, { frequencies, long, scale = 1 }: Rope) {
  const shortName = `${name}.frequencies`;
  const longName = `${name}.longFrequencies`;
  const rotatedWidth = 2 * frequencies.length;

  /** As in transformers, a text's length decides for all its tokens. A row's longest text decides for the row. */
  function switchByLength(positions: Tensor, after: number, rotateShort: Rotation, rotateLong: Rotation): Rotation {
    const lastPositions = positions.cast('float32').max({ axis: 1, keepDims: true });
    const isLong = lastPositions
      .broadcastTo(positions.shape)
      .reshape([-1, 1, 1])
      .greater(after - 1);
    return (x) => rotateLong(x).where(isLong, rotateShort(x));
  }

  return {
    constants: { [shortName]: float32(frequencies), ...(long && { [longName]: float32(long.frequencies) }) },
    /** The rotation of [batch * time, heads, width] at `positions` [batch, time]. */
    at(positions: Tensor, pass: Pass): Rotation {
      const rotateShort = rotaryEmbedding(positions, pass.get(shortName));
      const rotate = long
        ? switchByLength(positions, long.after, rotateShort, rotaryEmbedding(positions, pass.get(longName)))
        : rotateShort;
      const rotateAndScale: Rotation = (x) => (scale === 1 ? rotate(x) : rotate(x).mul(scale));
      return (x) => {
        const width = requireFixedDim(x.shape[2], 'A head');
        if (width === rotatedWidth) return rotateAndScale(x);
        return concat([rotateAndScale(x.slice(-1, 0, rotatedWidth)), x.slice(-1, rotatedWidth, width)], -1);
      };
    },
  };
}
