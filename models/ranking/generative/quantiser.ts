import { gelu } from '../../../kernels/graph/functions.js';
import type { Tensor } from '../../../kernels/graph/tensor.js';
import { range } from '../../../shared/math.js';
import { mlp } from '../../nn/layers.js';
import type { SemanticIdShape } from './id-table.js';

const COMMITMENT_WEIGHT = 0.25;

/** The encoder or the decoder on either side of a quantiser. */
export const geluMlp = (inputs: number, hidden: number, outputs: number) =>
  mlp(inputs, hidden, outputs, { activation: gelu, names: ['hidden', 'output'] });

export const sumTensors = (terms: readonly Tensor[]) => terms.reduce((a, b) => a.add(b));
export const rowMeanSquaredErrors = (a: Tensor, b: Tensor) => a.sub(b).square().mean({ axis: 1 });

/**
 * Differentiable residual quantisation, as in RQ-VAE. `vectors` is [batch, width] and `codebooks` [levels * codes,
 * width].
 */
export function residualQuantise(vectors: Tensor, codebooks: Tensor, { levels, codes }: SemanticIdShape) {
  let residual = vectors;
  const levelResults = range(levels).map((level) => {
    const codebook = codebooks.slice(0, level * codes, (level + 1) * codes);
    // The negative squared distance to each code, without the term |residual|², which is the same for all of them.
    const logits = residual
      .matmul(codebook, { transposeB: true })
      .mul(2)
      .sub(codebook.square().sum({ axis: 1 }));
    const code = logits.argmax();
    const codeVectors = codebook.gather(code);
    const loss = rowMeanSquaredErrors(codeVectors, residual.stopGradient()).add(
      rowMeanSquaredErrors(residual, codeVectors.stopGradient()).mul(COMMITMENT_WEIGHT),
    );
    residual = residual.sub(codeVectors).stopGradient();
    return { logits, code, loss };
  });
  return {
    /** The sum of the codes. Its gradient goes straight through to `vectors`. */
    quantised: vectors.sub(residual),
    /** The codebook and commitment losses, averaged over the levels. [batch] */
    loss: sumTensors(levelResults.map(({ loss }) => loss)).div(levels),
    /** For each level, the chosen codes [batch] and the logits of all codes [batch, codes]. */
    codes: levelResults.map(({ code }) => code),
    logits: levelResults.map(({ logits }) => logits),
  };
}
