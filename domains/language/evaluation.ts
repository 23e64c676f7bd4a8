import type { TextExamples } from '../../datasets/text-records.js';
import {
  type Client,
  type Federation,
  type Language,
  type RequestSource,
  type Setup,
  task,
} from '../../federation/contract.js';
import { counter, type Fields, type FieldValues, metric } from '../../federation/fields.js';
import { LoadedModel } from '../../models/language/loaded-model.js';
import { mean, total } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { collectClientScores } from '../client-scores.js';
import { generateRollouts } from './generation.js';
import { tokenizeFinalTurns } from './tokenization.js';
import { computeRewards, type RoundInfo } from './verifier-rewards.js';

/** The chance that one response to a held-out prompt is right. Nothing, if no record has both a prompt and a reference. */
export async function evaluatePassAt1(
  { job, verifier }: Setup<unknown, Language>,
  policy: LoadedModel,
  test: TextExamples,
  roundInfo: RoundInfo,
): Promise<{ passAt1?: number; tokenProbability?: number }> {
  const { responses, samples } = job.evaluate;
  const problems = test.records.filter(({ prompt, reference }) => prompt !== undefined && reference !== undefined);
  if (problems.length === 0) return {};
  if (responses === 'exact') {
    const referenceRecords = problems.map((record) => ({ ...record, answer: record.reference }));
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

/** Beyond this many, each client's figure is in the run's records but not among its metrics. */
const MAX_CLIENT_METRICS = 20;

/** Has each client assess its model on its own test data. */
export function passAt1Evaluation<Request extends Fields, ClientState>(
  setup: Setup<unknown, Language>,
  request: Request,
  getWeights: (requestValues: FieldValues<Request>, client: Client<ClientState, Language>) => Tensors,
) {
  const fractionField = metric({ min: 0, max: 1 });
  const evaluateTask = task({
    name: 'evaluate',
    release: 'scores',
    request,
    reply: { passAt1: fractionField, tokenProbability: fractionField, examples: counter(), scored: fractionField },
    async run(requestValues, client: Client<ClientState, Language>) {
      const { test } = client.data;
      const policy = test && (await LoadedModel.load(client.compute, client.model, getWeights(requestValues, client)));
      const { passAt1, tokenProbability = 0 } = policy ? await evaluatePassAt1(setup, policy, test, client) : {};
      return {
        reply: {
          passAt1: passAt1 ?? 0,
          tokenProbability,
          examples: test?.size ?? 0,
          scored: Number(passAt1 !== undefined),
        },
      };
    },
  });
  const toMetrics = ({ passAt1, tokenProbability }: FieldValues<typeof evaluateTask.reply>) => ({
    passAt1,
    ...(setup.job.evaluate.responses === 'exact' && { tokenProbability }),
  });
  return {
    task: evaluateTask,
    async report(federation: Federation<Language>, requestValues: RequestSource<Request>): Promise<void> {
      const { byClient, means } = await collectClientScores(federation, evaluateTask, requestValues);
      if (means) federation.report(toMetrics(means));
      for (const [client, clientScores] of byClient) {
        federation.report({ ...toMetrics(clientScores), examples: clientScores.examples }, client);
        if (byClient.size <= MAX_CLIENT_METRICS) federation.report({ [`passAt1.${client}`]: clientScores.passAt1 });
      }
    },
  };
}
