import type { Score } from '../datasets/metrics.js';
import type { Metrics } from '../federation/contract.js';
import { counter, type Field, metric } from '../federation/fields.js';
import type { ScoreFormat, ScoreValues } from './evaluation-task.js';

const fractionField = metric({ min: 0, max: 1 });

/** A client that trains with code of its own may leave this field out. */
export const optionalField = (field: Field<number>): Field<number> => ({
  ...field,
  check: (value, name) => field.check(value ?? 0, name),
});

const SCORE_FIELDS = {
  accuracy: fractionField,
  /** The square of the accuracy. Its mean gives the spread between clients, even where the server sees only sums. */
  squared: fractionField,
  loss: metric(),
  examples: counter(),
  scored: fractionField,
  macroF1: optionalField(fractionField),
  auc: optionalField(fractionField),
  rmse: optionalField(metric({ min: 0 })),
  withMacroF1: optionalField(fractionField),
  withAuc: optionalField(fractionField),
  withRmse: optionalField(fractionField),
};

const toMetrics = (scores: ScoreValues): Metrics => ({
  ...(scores.withRmse ? { rmse: scores.rmse / scores.withRmse } : { accuracy: scores.accuracy }),
  loss: scores.loss,
  macroF1: scores.macroF1 / scores.withMacroF1,
  auc: scores.auc / scores.withAuc,
});

/** The means over clients, under names such as `accuracyMean`. */
export const toClientMeans = (means: ScoreValues): Metrics =>
  Object.fromEntries(Object.entries(toMetrics(means)).map(([name, value]) => [`${name}Mean`, value]));

/**
 * How a `Score` travels. A metric that a client lacks is 0, and so is the `with...` flag beside it. The ratio of their
 * means is then the mean over the clients that have the metric.
 */
export const SUPERVISED_SCORES: ScoreFormat<typeof SCORE_FIELDS> = {
  fields: SCORE_FIELDS,
  weighting: 'client',
  toMetrics,
  // Where no pooled metric takes the plain name, the mean has that too.
  toOverallMetrics: (means) => ({ ...toMetrics(means), ...toClientMeans(means) }),
  compareClients(means, byClient): ScoreValues {
    if (means.withRmse) return {};
    return {
      accuracyWorst: [...byClient.values()].reduce((worst, { accuracy }) => Math.min(worst, accuracy), Infinity),
      accuracySpread: Math.sqrt(Math.max(0, means.squared - means.accuracy ** 2)),
    };
  },
};

export const toScoreValues = ({ accuracy = 0, loss, macroF1, auc, rmse }: Score, examples: number): ScoreValues => ({
  accuracy,
  squared: accuracy ** 2,
  loss,
  examples,
  scored: Number(examples > 0),
  macroF1: macroF1 ?? 0,
  auc: auc ?? 0,
  rmse: rmse ?? 0,
  withMacroF1: Number(macroF1 !== undefined),
  withAuc: Number(auc !== undefined),
  withRmse: Number(rmse !== undefined),
});

/** The reply of a client that has no test data. */
export const NO_SCORES = toScoreValues({ loss: 0 }, 0);
