import type { TextExamples } from '../../datasets/text-records.js';
import type { Client, Language, Setup } from '../../federation/contract.js';
import { counter, type Fields, type FieldValues, metric } from '../../federation/fields.js';
import type { Job } from '../../federation/job.js';
import { LoadedModel } from '../../models/language/loaded-model.js';
import { mean, total } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { createEvaluation, type ScoreFormat } from '../evaluation-task.js';
import { generateRollouts } from './generation.js';
import { tokenizeFinalTurns } from './tokenization.js';
import { computeRewards, needsReferences, type RoundInfo } from './verifier-rewards.js';

/** The chance that one response to a held-out prompt is right. Nothing, if the verifier can judge no record. */
export async function evaluatePassAt1(
  { job, verifier }: Setup<unknown, Language>,
  policy: LoadedModel,
  test: TextExamples,
  roundInfo: RoundInfo,
): Promise<{ passAt1?: number; tokenProbability?: number }> {
  const { responses, samples } = job.evaluate;
  const needsReference = needsReferences(verifier, test.records);
  const problems = test.records.filter(
    ({ prompt, reference }) => prompt !== undefined && (reference !== undefined || !needsReference),
  );
  if (problems.length === 0) return {};
  if (responses === 'exact') {
    const referenceRecords = problems.map((record) => ({
      ...record,
      answer: record.reference,
      answerDetails: undefined,
    }));
    const scores = (await policy.score(tokenizeFinalTurns(policy.model, referenceRecords))).map(({ logProbs }) =>
      logProbs.map((each) => Math.min(0, each)),
    );
    return {
      passAt1: mean(scores.map((logProbs) => Math.exp(total(logProbs)))),
      tokenProbability: mean(scores.flatMap((logProbs) => logProbs.slice(0, -1).map(Math.exp))) || 0,
    };
  }
  // The same draws in every round and for every method, so that differences are not noise.
  const random = new SeededRandom(job.seed, 'evaluation');
  const sampling = responses === 'greedy' ? { count: 1, temperature: 0 } : { count: samples };
  const groups = await generateRollouts(policy, problems, { ...job.sampling, ...sampling, random });
  return { passAt1: mean((await computeRewards(verifier, groups, roundInfo)).flat()) };
}

/** With more clients than this, each one's pass@1 is in the run's records but not among its metrics. */
const MAX_CLIENT_METRICS = 20;

function createPassAt1Format({ evaluate }: Job): ScoreFormat {
  const fractionField = metric({ min: 0, max: 1 });
  return {
    fields: { passAt1: fractionField, tokenProbability: fractionField, examples: counter(), scored: fractionField },
    weighting: 'client',
    toMetrics: ({ passAt1, tokenProbability }) => ({
      passAt1,
      ...(evaluate.responses === 'exact' && { tokenProbability }),
    }),
    compareClients(_means, byClient) {
      if (byClient.size > MAX_CLIENT_METRICS) return {};
      return Object.fromEntries([...byClient].map(([client, { passAt1 }]) => [`passAt1.${client}`, passAt1]));
    },
  };
}

/** Has each client measure the pass@1 of its model on its own test data. */
export function passAt1Evaluation<Request extends Fields, ClientState>(
  setup: Setup<unknown, Language>,
  request: Request,
  getWeights: (requestValues: FieldValues<Request>, client: Client<ClientState, Language>) => Tensors,
) {
  async function scoreOnClient(requestValues: FieldValues<Request>, client: Client<ClientState, Language>) {
    const { test } = client.data;
    const policy = test && (await LoadedModel.load(client.compute, client.model, getWeights(requestValues, client)));
    const { passAt1, tokenProbability = 0 } = policy ? await evaluatePassAt1(setup, policy, test, client) : {};
    return {
      passAt1: passAt1 ?? 0,
      tokenProbability,
      examples: test?.size ?? 0,
      scored: Number(passAt1 !== undefined),
    };
  }
  return createEvaluation(createPassAt1Format(setup.job), request, scoreOnClient);
}
