import type { TextExamples, TextRecord } from '../../datasets/texts.js';
import { LoadedModel } from '../../models/language/loaded.js';
import { type Field, type Fields, number, tally, type Values } from '../../shared/fields.js';
import { SeededRandom } from '../../shared/random.js';
import { mean, total } from '../../shared/records.js';
import type { Tensors } from '../../shared/tensor.js';
import { sequencesOf } from '../common/texts.js';
import { type Ask, type Client, type Federation, type Language, type Metrics, type Setup, task } from '../contract.js';
import { judge } from './judging.js';
import { respond } from './loop.js';
import type { Parts, Totals } from './parts.js';

const COUNTED = ['rollouts', 'tokens', 'entropy', 'truncated', 'reward', 'ratios', 'clipped'];

/** The reply's fields for the totals, and the function that fills them. */
export function totalsOf(parts: Pick<Parts, 'totals'>) {
  const byName = <T>(value: (name: string) => T) =>
    Object.fromEntries([...COUNTED, ...parts.totals].map((name) => [name, value(name)]));
  return {
    fields: byName((): Field<number> => tally()),
    fill: (totals: Totals) => byName((name) => totals[name] ?? 0),
  };
}

/** A share of nothing comes out as NaN, and is left out of the report. */
export const metricsOf = ({ rollouts, tokens, entropy, truncated, reward, ratios, clipped }: Totals): Metrics => ({
  reward: reward / rollouts,
  rollouts,
  responseTokens: tokens / rollouts,
  entropy: entropy / tokens,
  truncated: truncated / rollouts,
  clipped: clipped / ratios,
});

/** The chance that one response to a held-out prompt is right. */
export async function passAt1(
  { job, verifier }: Setup<unknown, Language>,
  policy: LoadedModel,
  { records }: TextExamples,
  warn: (message: string) => void,
): Promise<number> {
  const { responses, samples } = job.evaluate;
  if (responses === 'exact') {
    const right = (record: TextRecord) => sequencesOf(policy.model, { ...record, answer: record.reference }).slice(-1);
    return mean((await policy.score(records.flatMap(right))).map(({ logProbs }) => Math.exp(total(logProbs))));
  }
  // The same draws in every round and for every method, so that differences are not noise.
  const random = new SeededRandom(job.seed, 'evaluation');
  const how = responses === 'greedy' ? { count: 1, temperature: 0 } : { count: samples };
  return mean(
    (await judge(verifier, await respond(policy, records, { ...job.sampling, ...how, random }), warn)).flat(),
  );
}

/** Beyond this many, each client's figure is in the run's records but not among its metrics. */
const MAX_NAMED = 20;

/** Has each client score its model on its own test data. */
export function agentEvaluation<Request extends Fields, Kept>(
  setup: Setup<unknown, Language>,
  request: Request,
  weightsOf: (sent: Values<Request>, client: Client<Kept, Language>) => Tensors,
) {
  const evaluate = task({
    name: 'evaluate',
    request,
    reply: { passAt1: number({ min: 0, max: 1 }), examples: number({ min: 0 }) },
    async run(sent, client: Client<Kept, Language>) {
      const {
        compute,
        model,
        data: { test },
      } = client;
      if (!test) return { reply: { passAt1: 0, examples: 0 } };
      const policy = await LoadedModel.load(compute, model, weightsOf(sent, client));
      return { reply: { passAt1: await passAt1(setup, policy, test, client.warn), examples: test.size } };
    },
  });
  return {
    task: evaluate,
    async report(federation: Federation<Language>, sent: Ask<Request>): Promise<void> {
      const scores = new Map<string, number>();
      for await (const { client, values } of await federation.collect(evaluate, sent)) {
        if (values.examples === 0) continue;
        scores.set(`passAt1.${client}`, values.passAt1);
        federation.report(values, client);
      }
      federation.report({
        passAt1: mean([...scores.values()]),
        ...(scores.size <= MAX_NAMED && Object.fromEntries(scores)),
      });
    },
  };
}
