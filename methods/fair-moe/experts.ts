import { concat, masked } from '../../kernels/graph/functions.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Projection } from '../../models/language/parts.js';
import type { Pass } from '../../models/layer.js';
import { filled, linear } from '../../models/layers.js';
import { range, withPrefix } from '../../shared/records.js';
import type { Options } from './options.js';

const GATE = 'gate.weight';

/** Each row's share for each expert. `on` is [rows, experts], and an expert that is off gets exactly 0. */
export const gatesOf = (x: Tensor, on: Tensor, pass: Pass, { gates }: Pick<Options, 'gates'>) =>
  gates === 'learned'
    ? masked(x.matmul(pass.get(GATE), { transposeB: true }), on).softmax()
    : on.div(on.sum({ axis: 1, keepDims: true }));

/** A mixture of `count` LoRA adapters on a layer. `on` is needed only for a pass. */
export const withExperts =
  (count: number, options: Pick<Options, 'gates' | 'trainsA'>, on?: Tensor) =>
  (base: Projection, rank: number, scale: number): Projection => {
    const expert = {
      'lora_A.weight': { ...linear(base.inputs, rank).tensors.weight, role: options.trainsA ? 'trainable' : 'frozen' },
      'lora_B.weight': filled([base.outputs, rank], 0, 'trainable'),
    };
    return {
      ...base,
      tensors: Object.assign(
        { ...base.tensors, [GATE]: filled([count, base.inputs], 0, 'trainable') },
        ...range(count).map((e) => withPrefix(`experts.${e}.`, expert)),
      ),
      forward(x, pass) {
        // Side by side, the experts take two products in all.
        const [a, b] = Object.keys(expert).map((name, axis) =>
          concat(
            range(count).map((e) => pass.get(`experts.${e}.${name}`)),
            axis,
          ),
        );
        const gates = gatesOf(x, on as Tensor, pass, options)
          .mul(scale)
          .reshape([-1, count, 1]);
        const narrow = x.matmul(a, { transposeB: true }).reshape([-1, count, rank]).mul(gates);
        return narrow
          .reshape([-1, count * rank])
          .matmul(b, { transposeB: true })
          .add(base.forward(x, pass));
      },
    };
  };

/** The expert that a tensor belongs to, if any. */
export const expertOf = (name: string) => /\.experts\.(\d+)\./.exec(name)?.[1];
