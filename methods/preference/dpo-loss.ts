import { type FitOptions, type LanguageModelLoss, LoadedModel, type Sequence } from '../../models/index.js';
import {
  bradleyTerryLoss,
  type Client,
  counter,
  createFitter,
  initialLanguageWeights,
  type Language,
  mapValues,
  mean,
  metric,
  type ScoreFormat,
  type Setup,
  type Tensors,
  type TextExamples,
  type TextRecord,
  tokenizePreference,
  total,
} from '../index.js';

type Compute = Client<unknown>['compute'];

const fraction = metric({ min: 0, max: 1 });
const METRIC_FIELDS = {
  rewardAccuracy: fraction,
  loss: metric(),
  rewardMargin: metric(),
  chosenReward: metric(),
  rejectedReward: metric(),
};

export const DPO_SCORES: ScoreFormat = {
  fields: { ...METRIC_FIELDS, examples: counter(), scored: fraction },
  weighting: 'client',
  toMetrics: (scores) => mapValues(METRIC_FIELDS, (_, name) => scores[name]),
};

/** The reply of a client that has no test data. */
export const NO_DPO_SCORES = mapValues(DPO_SCORES.fields, () => 0);

/** A record in tokens: its chosen answer and then its rejected one, with the reference model's log-probability of each. */
interface ScoredPair {
  readonly sequences: readonly Sequence[];
  readonly referenceLogProbs: readonly number[];
}

const scoreAnswers = async (loaded: LoadedModel, sequences: readonly Sequence[]) =>
  (await loaded.score(sequences)).map(({ logProbs }) => total(logProbs));

/** A pair's two answers may fall in different passes, so each is given the loss's gradient at its own log-probability. */
const surrogateLoss: LanguageModelLoss = ({ logProbs }, { gradient }) => ({
  loss: logProbs.sum({ axis: 1 }).mul(gradient).sum(),
});

/** Training and evaluation by DPO's loss. The reference model is the one that the run starts from. */
export function createDpoLearning({ job, model, options: { beta } }: Setup<{ beta: number }, Language>) {
  /** The reference model never changes, so it scores a record only once. */
  const scoredPairs = new WeakMap<TextRecord, ScoredPair>();

  /** Gives a function from records to DPO's implicit rewards, beta * log(policy / reference), for the length of a task. */
  function createRewardFunction(compute: Compute) {
    // Under LoRA this loads only a starting adapter, over the frozen weights that the policy reads too.
    let reference: LoadedModel | undefined;

    /** Each pair has a pass of its own, so that the bits of its scores do not depend on what else was cached. */
    async function scorePair(record: TextRecord): Promise<ScoredPair> {
      reference ??= await LoadedModel.load(compute, model, await initialLanguageWeights(job, model));
      const sequences = tokenizePreference(model, record);
      return { sequences, referenceLogProbs: await scoreAnswers(reference, sequences) };
    }

    return async (policy: LoadedModel, records: readonly TextRecord[]) => {
      const pairs: ScoredPair[] = [];
      for (const record of records) {
        const pair = scoredPairs.get(record) ?? (await scorePair(record));
        scoredPairs.set(record, pair);
        pairs.push(pair);
      }
      const logProbs = await scoreAnswers(
        policy,
        pairs.flatMap(({ sequences }) => sequences),
      );
      return pairs.map(({ sequences, referenceLogProbs }, i) => {
        const [chosen, rejected] = referenceLogProbs.map((logProb, j) => beta * (logProbs[2 * i + j] - logProb));
        return { sequences, chosen, rejected, margin: chosen - rejected };
      });
    };
  }

  function fit(compute: Compute, data: TextExamples, options: FitOptions) {
    const computeRewards = createRewardFunction(compute);
    return createFitter({
      computeLoss: surrogateLoss,
      async trainBatch(records, trainer, policy) {
        const pairs = await computeRewards(policy, records);
        await trainer.update(
          pairs.flatMap(({ sequences: [chosen, rejected], margin }) => {
            // The derivative of -log sigmoid(margin) by the rejected answer's log-probability.
            const gradient = beta / (1 + Math.exp(margin)) / records.length;
            return [
              { ...chosen, columns: { gradient: -gradient } },
              { ...rejected, columns: { gradient } },
            ];
          }),
        );
        return mean(pairs.map(({ margin }) => bradleyTerryLoss(margin)));
      },
    })(compute, model, data, options);
  }

  async function score(compute: Compute, weights: Tensors, { records }: TextExamples) {
    const pairs = await createRewardFunction(compute)(await LoadedModel.load(compute, model, weights), records);
    return {
      rewardAccuracy: mean(pairs.map(({ margin }) => Number(margin > 0))),
      loss: mean(pairs.map(({ margin }) => bradleyTerryLoss(margin))),
      rewardMargin: mean(pairs.map(({ margin }) => margin)),
      chosenReward: mean(pairs.map(({ chosen }) => chosen)),
      rejectedReward: mean(pairs.map(({ rejected }) => rejected)),
    };
  }

  return { fit, score };
}
