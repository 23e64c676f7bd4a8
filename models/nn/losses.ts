import { maskLogits } from '../../kernels/graph/functions.js';
import type { Tensor } from '../../kernels/graph/tensor.js';

// These three are defined with the kernels, whose public entry cannot import from models/.
export { crossEntropy, klDivergence, meanSquaredError } from '../../kernels/graph/functions.js';

/** InfoNCE for each row of `logits`, averaged over the columns that `positive` marks, among those that `allowed` does. */
export function infoNce(logits: Tensor, positive: Tensor, allowed?: Tensor): Tensor {
  const logProbs = (allowed ? maskLogits(logits, allowed) : logits).logSoftmax();
  return logProbs
    .mul(positive)
    .sum({ axis: -1 })
    .div(positive.sum({ axis: -1 }).maximum(1))
    .neg();
}

/** Symmetric InfoNCE, as in CLIP: row i of `a` is paired with row i of `b`. Rows must have unit length. */
export function pairedInfoNce(a: Tensor, b: Tensor, temperature: number, allowed?: Tensor): Tensor {
  const logits = a.matmul(b, { transposeB: true }).div(temperature);
  const indices = a.trace.iota(a.shape[0]);
  const diagonal = indices.reshape([-1, 1]).equal(indices).cast('float32');
  return infoNce(logits, diagonal, allowed)
    .add(infoNce(logits.transpose(), diagonal, allowed))
    .mean()
    .div(2);
}
