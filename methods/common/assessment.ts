import { z } from 'zod';
import type { TextExamples } from '../../datasets/texts.js';
import { LoadedModel } from '../../models/language/loaded.js';
import { type Fields, records, type Values } from '../../shared/fields.js';
import { SeededRandom } from '../../shared/random.js';
import { mean, total } from '../../shared/records.js';
import type { Tensors } from '../../shared/tensor.js';
import { type Ask, type Client, type Federation, type Language, type Setup, task } from '../contract.js';
import { judge } from './judging.js';
import { finalTurns, respond } from './texts.js';

const share = z.number().min(0).max(1);
const assessmentSchema = z
  .strictObject({ passAt1: share, tokenProbability: share, examples: z.int().min(0) })
  .partial();

/** The chance that one response to a held-out prompt is right. Nothing, if no record has both a prompt and a reference. */
export async function assess(
  { job, verifier }: Setup<unknown, Language>,
  policy: LoadedModel,
  test: TextExamples,
  warn: (message: string) => void,
): Promise<Omit<z.output<typeof assessmentSchema>, 'examples'>> {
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
  return { passAt1: mean((await judge(verifier, drawn, warn)).flat()) };
}

/** Beyond this many, each client's figure is in the run's records but not among its metrics. */
const MAX_NAMED = 20;

/** Has each client assess its model on its own test data. */
export function agentEvaluation<Request extends Fields, Kept>(
  setup: Setup<unknown, Language>,
  request: Request,
  weightsOf: (sent: Values<Request>, client: Client<Kept, Language>) => Tensors,
) {
  const evaluate = task({
    name: 'evaluate',
    request,
    reply: { figures: records(assessmentSchema, { maxBytes: 256 }) },
    async run(sent, client: Client<Kept, Language>) {
      const { test } = client.data;
      if (!test) return { reply: { figures: {} } };
      const policy = await LoadedModel.load(client.compute, client.model, weightsOf(sent, client));
      return { reply: { figures: { ...(await assess(setup, policy, test, client.warn)), examples: test.size } } };
    },
  });
  return {
    task: evaluate,
    async report(federation: Federation<Language>, sent: Ask<Request>): Promise<void> {
      const [scores, chances] = [new Map<string, number>(), [] as number[]];
      for await (const {
        client,
        values: { figures },
      } of await federation.collect(evaluate, sent)) {
        if (figures.passAt1 === undefined) continue;
        scores.set(`passAt1.${client}`, figures.passAt1);
        if (figures.tokenProbability !== undefined) chances.push(figures.tokenProbability);
        federation.report(figures, client);
      }
      federation.report({
        passAt1: mean([...scores.values()]),
        tokenProbability: mean(chances),
        ...(scores.size <= MAX_NAMED && Object.fromEntries(scores)),
      });
    },
  };
}
