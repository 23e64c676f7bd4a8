import { concat, maskLogits } from '../../../kernels/graph/functions.js';
import type { Tensor } from '../../../kernels/graph/tensor.js';
import { range } from '../../../shared/math.js';
import { withPrefix } from '../../../shared/objects.js';
import type { Projection } from '../../language/transformer-layers.js';
import type { Pass } from '../../nn/layer.js';
import { constantParameter, linear } from '../../nn/layers.js';
import type { FairMoeOptions } from './options.js';

const GATE = 'gate.weight';

/**
 * Each token's mixing weights over the experts. `activeExperts` is a mask [tokens, experts]; an inactive expert gets
 * exactly 0.
 */
export const computeGates = (x: Tensor, activeExperts: Tensor, pass: Pass, { gates }: Pick<FairMoeOptions, 'gates'>) =>
  gates === 'learned'
    ? maskLogits(x.matmul(pass.get(GATE), { transposeB: true }), activeExperts).softmax()
    : activeExperts.div(activeExperts.sum({ axis: 1, keepDims: true }));

/**
 * Wraps a projection in a mixture of `count` LoRA experts: base(x) + scale · Σ gate · B A x. Without `activeExperts`,
 * the layer can list its tensors but not run.
 */
export const withExperts =
  (count: number, options: Pick<FairMoeOptions, 'gates' | 'trainsA'>, activeExperts?: Tensor) =>
  (base: Projection, rank: number, scale: number): Projection => {
    const expert = {
      'lora_A.weight': { ...linear(base.inputs, rank).tensors.weight, role: options.trainsA ? 'trainable' : 'frozen' },
      'lora_B.weight': constantParameter([base.outputs, rank], 0, 'trainable'),
    };
    return {
      ...base,
      tensors: Object.assign(
        { ...base.tensors, [GATE]: constantParameter([count, base.inputs], 0, 'trainable') },
        ...range(count).map((e) => withPrefix(`experts.${e}.`, expert)),
      ),
      forward(x, pass) {
        // With the experts' matrices concatenated, two matrix products serve them all.
        const [a, b] = Object.keys(expert).map((name, axis) =>
          concat(
            range(count).map((e) => pass.get(`experts.${e}.${name}`)),
            axis,
          ),
        );
        const gates = computeGates(x, activeExperts as Tensor, pass, options)
          .mul(scale)
          .reshape([-1, count, 1]);
        const lowRank = x.matmul(a, { transposeB: true }).reshape([-1, count, rank]).mul(gates);
        return lowRank
          .reshape([-1, count * rank])
          .matmul(b, { transposeB: true })
          .add(base.forward(x, pass));
      },
    };
  };

/** The index of the expert that a tensor's name belongs to, if any. */
export const parseExpertIndex = (name: string) => /\.experts\.(\d+)\./.exec(name)?.[1];
