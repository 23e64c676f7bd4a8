import { gelu } from '../../../kernels/graph/functions.js';
import type { Tensor } from '../../../kernels/graph/tensor.js';
import { range } from '../../../shared/math.js';
import { sequential } from '../../nn/layer.js';
import { linear } from '../../nn/layers.js';
import type { SemanticIdShape } from './id-table.js';

const COMMITMENT_WEIGHT = 0.25;

/** What stands on either side of a quantiser. */
export const geluMlp = (inputs: number, hidden: number, outputs: number) =>
  sequential({ hidden: linear(inputs, hidden), gelu, output: linear(hidden, outputs) });

export const sumTensors = (terms: readonly Tensor[]) => terms.reduce((a, b) => a.add(b));
export const rowMeanSquaredErrors = (a: Tensor, b: Tensor) => a.sub(b).square().mean({ axis: 1 });

/** Residual quantisation of `vectors` [batch, width] in a step, by `codebooks` [levels * codes, width]. */
export function residualQuantise(vectors: Tensor, codebooks: Tensor, { levels, codes }: SemanticIdShape) {
  let residual = vectors;
  const levelResults = range(levels).map((level) => {
    const codebook = codebooks.slice(0, level * codes, (level + 1) * codes);
    // The negative squared distance, but for a term that is the same for every code.
    const nearness = residual
      .matmul(codebook, { transposeB: true })
      .mul(2)
      .sub(codebook.square().sum({ axis: 1 }));
    const code = nearness.argmax();
    const codeVectors = codebook.gather(code);
    const loss = rowMeanSquaredErrors(codeVectors, residual.stopGradient()).add(
      rowMeanSquaredErrors(residual, codeVectors.stopGradient()).mul(COMMITMENT_WEIGHT),
    );
    residual = residual.sub(codeVectors).stopGradient();
    return { nearness, code, loss };
  });
  return {
    /** The sum of the codes. Its gradient goes straight through to `vectors`. */
    rebuilt: vectors.sub(residual),
    /** [batch] */
    loss: sumTensors(levelResults.map(({ loss }) => loss)).div(levels),
    /** For each level, [batch] and [batch, codes]. */
    codes: levelResults.map(({ code }) => code),
    nearness: levelResults.map(({ nearness }) => nearness),
  };
}
