import { gelu } from '../../kernels/graph/functions.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import { sequential } from '../../models/layer.js';
import { linear } from '../../models/layers.js';
import { range } from '../../shared/records.js';
import type { IdShape } from './table.js';

const COMMITMENT = 0.25;

/** What stands on either side of a quantiser. */
export const mlp = (inputs: number, hidden: number, outputs: number) =>
  sequential({ hidden: linear(inputs, hidden), gelu, output: linear(hidden, outputs) });

export const sumOf = (terms: readonly Tensor[]) => terms.reduce((a, b) => a.add(b));
export const rowErrors = (a: Tensor, b: Tensor) => a.sub(b).square().mean({ axis: 1 });

/** Residual quantisation of `vectors` [batch, width] in a step, by `codebooks` [levels * codes, width]. */
export function quantise(vectors: Tensor, codebooks: Tensor, { levels, codes }: IdShape) {
  let residual = vectors;
  const steps = range(levels).map((level) => {
    const book = codebooks.slice(0, level * codes, (level + 1) * codes);
    // The negative squared distance, but for a term that is the same for every code.
    const nearness = residual
      .matmul(book, { transposeB: true })
      .mul(2)
      .sub(book.square().sum({ axis: 1 }));
    const code = nearness.argmax();
    const chosen = book.gather(code);
    const loss = rowErrors(chosen, residual.stopGradient()).add(
      rowErrors(residual, chosen.stopGradient()).mul(COMMITMENT),
    );
    residual = residual.sub(chosen).stopGradient();
    return { nearness, code, loss };
  });
  return {
    /** The sum of the codes. Its gradient goes straight through to `vectors`. */
    rebuilt: vectors.sub(residual),
    /** [batch] */
    loss: sumOf(steps.map(({ loss }) => loss)).div(levels),
    /** For each level, [batch] and [batch, codes]. */
    codes: steps.map(({ code }) => code),
    nearness: steps.map(({ nearness }) => nearness),
  };
}
