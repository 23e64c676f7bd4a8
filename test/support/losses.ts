import { gradients } from '../../kernels/graph/autodiff.js';
import { mapValues } from '../../shared/objects.js';
import { float32 } from '../../shared/tensor/tensor.js';
import { engineOf } from './engines.js';

/** A loss's outputs for one response whose tokens have `logProbs`, and the slope of its term by each of them. */
export async function termOf(loss, logProbs, columns) {
  const asRow = (value) => (Array.isArray(value) ? float32(value, [1, value.length]) : float32([value]));
  const inputs = mapValues({ ...columns, logProbs, mask: logProbs.map(() => 1) }, asRow);
  const types = mapValues(inputs, ({ dtype, shape }) => ({ dtype, shape }));
  const outputs = await (await engineOf('reference')).scope(async (compute) =>
    (await compute.load({})).step(types, (given) => {
      const amounts = loss.terms(given, given);
      return { ...amounts, ...gradients(amounts.terms.sum(), { slopes: given.logProbs }) };
    })(inputs),
  );
  return { ...mapValues(outputs, ({ data }) => data[0] + 0), slopes: Array.from(outputs.slopes.data, (x) => x + 0) };
}

/** A distillation loss on one token, given each model's logits, and its slope by those. */
export async function lossOnLogits(loss, logits) {
  const inputs = mapValues(logits, (values) => float32(values, [1, values.length]));
  const outputs = await (await engineOf('reference')).scope(async (compute) =>
    (await compute.load({})).step(inputs, (given) => {
      const { student, ...others } = mapValues(given, (each) => ({
        logits: each,
        byToken: (figures) => figures.reshape([1, 1]),
      }));
      const value = loss.terms(student, {}, others).terms.sum().neg();
      return { value, ...gradients(value, given) };
    })(inputs),
  );
  return mapValues(outputs, ({ data }) => Array.from(data));
}

/** Every way that `count` draws can fall among outcomes of these `chances`, with its probability. */
export function* everyDraw(chances, count) {
  if (count === 0) return yield { outcomes: [], chance: 1 };
  for (const { outcomes, chance } of everyDraw(chances, count - 1))
    for (const [outcome, each] of chances.entries()) yield { outcomes: [...outcomes, outcome], chance: chance * each };
}
