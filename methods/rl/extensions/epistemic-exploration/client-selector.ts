import * as z from 'zod';
import {
  type AveragingExtension,
  averagingExtensionPoint,
  type ClientSelector,
  createTrialSampler,
  defineExtension,
  metric,
  SettingError,
  score,
} from '../../../index.js';
import { type Beliefs, criteriaSchema, updateBeliefs } from './beliefs.js';
import { checkSuccessRatesVisible, sampleClients } from './draw-clients.js';

const selectorSchema = criteriaSchema.extend({
  /** How many of the cohort train. By default half. */
  clients: z.int().min(1).optional(),
  /** A client's trials: the number of its own rows on which it scores the model before it trains. */
  rows: z.int().min(1).max(1024).default(8),
});

type TrialSampler = NonNullable<ReturnType<typeof createTrialSampler>>;

/** Prefers the clients on whose data the model's accuracy is uncertain or middling. */
const createClientSelector = (
  options: z.output<typeof selectorSchema>,
  sampleTrials: TrialSampler,
): ClientSelector => ({
  fields: { accuracy: metric({ min: 0, max: 1 }) },

  async measure({ compute, model, data, random }, weights) {
    const trialRows = sampleTrials(data.train, options.rows, random.fork('trials'));
    const { accuracy = 0 } = await score(compute, model, weights, trialRows);
    return { accuracy };
  },

  selectClients(federation, storedBeliefs = {}) {
    const beliefs = storedBeliefs as Beliefs;
    const { cohort, random } = federation;
    const count = Math.min(cohort.length, options.clients ?? Math.ceil(cohort.length / 2));
    const selection = { random: random.fork('clients'), report: federation.report.bind(federation) };
    const draws = { count, trialsPerDraw: options.rows, maxPerClient: 1 };
    return {
      clients: sampleClients(selection, beliefs, cohort, { ...options, ...draws }),
      updateBeliefs(measurements) {
        const outcomes = [...measurements].map(([client, { accuracy }]) => ({
          arm: client,
          successes: accuracy * options.rows,
          trials: options.rows,
        }));
        return updateBeliefs(beliefs, outcomes, options.gamma);
      },
    };
  },
});

/** Epistemic exploration for supervised jobs: the option `explore` of FedAvg and its relatives. */
export default defineExtension({
  name: 'explore',
  extends: averagingExtensionPoint,
  options: selectorSchema,
  create:
    (options): AveragingExtension =>
    (_hooks, setup) => {
      checkSuccessRatesVisible(setup.job);
      const sampleTrials = createTrialSampler(setup);
      if (!sampleTrials)
        throw new SettingError(
          ['method', 'explore'],
          'it goes by success rates, and a regression or a ranking has none.',
        );
      return { clientSelector: createClientSelector(options, sampleTrials) };
    },
});
