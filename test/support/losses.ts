import { gradients } from '../../kernels/graph/autodiff.js';
import { mapValues } from '../../shared/objects.js';
import { float32 } from '../../shared/tensor/tensor.js';
import { engineOf } from './engines.js';

/** A loss's outputs for one response whose tokens have `logProbs`, and the derivative of its term by each of them. */
export async function computeTerm(loss, logProbs, columns) {
  const asRow = (value) => (Array.isArray(value) ? float32(value, [1, value.length]) : float32([value]));
  const inputs = mapValues({ ...columns, logProbs, mask: logProbs.map(() => 1) }, asRow);
  const types = mapValues(inputs, ({ dtype, shape }) => ({ dtype, shape }));
  const outputs = await (await engineOf('reference')).scope(async (compute) =>
    (await compute.load({})).step(types, (given) => {
      const amounts = loss.terms(given, given);
      return { ...amounts, ...gradients(amounts.terms.sum(), { derivatives: given.logProbs }) };
    })(inputs),
  );
  return {
    ...mapValues(outputs, ({ data }) => data[0] + 0),
    derivatives: Array.from(outputs.derivatives.data, (x) => x + 0),
  };
}

/** A distillation loss on one token, given each model's logits, and its derivative by those. */
export async function computeLossOnLogits(loss, logits) {
  const inputs = mapValues(logits, (values) => float32(values, [1, values.length]));
  const outputs = await (await engineOf('reference')).scope(async (compute) =>
    (await compute.load({})).step(inputs, (given) => {
      const { student, ...others } = mapValues(given, (each) => ({
        logits: each,
        byToken: (values) => values.reshape([1, 1]),
      }));
      const value = loss.terms(student, {}, others).terms.sum().neg();
      return { value, ...gradients(value, given) };
    })(inputs),
  );
  return mapValues(outputs, ({ data }) => Array.from(data));
}

/** Every way that `count` draws can fall among outcomes of these `probabilities`, with its probability. */
export function* enumerateDraws(probabilities, count) {
  if (count === 0) return yield { outcomes: [], probability: 1 };
  for (const { outcomes, probability } of enumerateDraws(probabilities, count - 1))
    for (const [outcome, each] of probabilities.entries())
      yield { outcomes: [...outcomes, outcome], probability: probability * each };
}
