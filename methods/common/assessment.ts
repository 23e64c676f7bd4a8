import type { TextExamples } from '../../datasets/texts.js';
import { LoadedModel } from '../../models/language/loaded.js';
import { type Fields, metric, tally, type Values } from '../../shared/fields.js';
import { SeededRandom } from '../../shared/random.js';
import { mean, total } from '../../shared/records.js';
import type { Tensors } from '../../shared/tensor.js';
import { type Ask, type Client, type Federation, type Language, type Setup, task } from '../contract.js';
import { judge, type Occasion } from './judging.js';
import { gatherScores } from './scores.js';
import { finalTurns, respond } from './texts.js';

/** The chance that one response to a held-out prompt is right. Nothing, if no record has both a prompt and a reference. */
export async function assess(
  { job, verifier }: Setup<unknown, Language>,
  policy: LoadedModel,
  test: TextExamples,
  occasion: Occasion,
): Promise<{ passAt1?: number; tokenProbability?: number }> {
  const { responses, samples } = job.evaluate;
  const problems = test.records.filter(({ prompt, reference }) => prompt !== undefined && reference !== undefined);
  if (problems.length === 0) return {};
  if (responses === 'exact') {
    const right = problems.map((record) => ({ ...record, answer: record.reference }));
    const scores = (await policy.score(finalTurns(policy.model, right))).map(({ logProbs }) =>
      logProbs.map((each) => Math.min(0, each)),
    );
    return {
      passAt1: mean(scores.map((logProbs) => Math.exp(total(logProbs)))),
      tokenProbability: mean(scores.flatMap((logProbs) => logProbs.slice(0, -1).map(Math.exp))) || 0,
    };
  }
  // The same draws in every round and for every method, so that differences are not noise.
  const random = new SeededRandom(job.seed, 'evaluation');
  const how = responses === 'greedy' ? { count: 1, temperature: 0 } : { count: samples };
  const drawn = await respond(policy, problems, { ...job.sampling, ...how, random });
  return { passAt1: mean((await judge(verifier, drawn, occasion)).flat()) };
}

/** Beyond this many, each client's figure is in the run's records but not among its metrics. */
const MAX_NAMED = 20;

/** Has each client assess its model on its own test data. */
export function agentEvaluation<Request extends Fields, Kept>(
  setup: Setup<unknown, Language>,
  request: Request,
  weightsOf: (sent: Values<Request>, client: Client<Kept, Language>) => Tensors,
) {
  const share = metric({ min: 0, max: 1 });
  const evaluate = task({
    name: 'evaluate',
    release: 'scores',
    request,
    reply: { passAt1: share, tokenProbability: share, examples: tally(), scored: share },
    async run(sent, client: Client<Kept, Language>) {
      const { test } = client.data;
      const policy = test && (await LoadedModel.load(client.compute, client.model, weightsOf(sent, client)));
      const { passAt1, tokenProbability = 0 } = policy ? await assess(setup, policy, test, client) : {};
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
  const figuresOf = ({ passAt1, tokenProbability }: Values<typeof evaluate.reply>) => ({
    passAt1,
    ...(setup.job.evaluate.responses === 'exact' && { tokenProbability }),
  });
  return {
    task: evaluate,
    async report(federation: Federation<Language>, sent: Ask<Request>): Promise<void> {
      const { byClient, means } = await gatherScores(federation, evaluate, sent);
      if (means) federation.report(figuresOf(means));
      for (const [client, own] of byClient) {
        federation.report({ ...figuresOf(own), examples: own.examples }, client);
        if (byClient.size <= MAX_NAMED) federation.report({ [`passAt1.${client}`]: own.passAt1 });
      }
    },
  };
}
