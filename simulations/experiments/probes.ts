import { execFileSync } from 'node:child_process';
import * as z from 'zod';
import { type Holdings, splitOf } from '../../datasets/ranking/holdings.js';
import type { TextRecord, Texts } from '../../datasets/texts.js';
import type { Verifier } from '../../datasets/verifiers.js';
import { openEngine } from '../../kernels/node/open.js';
import { judge } from '../../methods/common/judging.js';
import { answersOf } from '../../methods/common/preferences.js';
import { finalTurns, respond } from '../../methods/common/texts.js';
import type { Metrics } from '../../methods/contract.js';
import type { Job } from '../../methods/job.js';
import { openRanker } from '../../methods/ranking/node/provisions.js';
import { sageSchema, searchFor } from '../../methods/sage/searching.js';
import { LoadedModel } from '../../models/language/loaded.js';
import { openLanguageModel } from '../../models/language/node/open.js';
import { packagePath } from '../../shared/node/files.js';
import { SeededRandom } from '../../shared/random.js';
import { mean, median, total } from '../../shared/records.js';
import { quietEnvironment, torchPython } from '../bench/python.js';
import { loadPopulation } from '../population.js';
import { attack, attackSchema } from './attack.js';
import { checkTrial } from './verifiers/index.js';

// Measurements that are no metric of a run.

const count = z.int().positive();
/** Whether to run the job and measure the model that it ends with. Otherwise it only says which model and data. */
const trained = z.boolean().default(false);

export const probeSchema = z.discriminatedUnion('name', [
  z.strictObject({
    name: z.literal('decoding'),
    trained,
    prompts: count,
    /** Ordinary ones, for each prompt. */
    samples: count.default(1),
    temperature: z.number().min(0).default(1),
    sage: sageSchema.optional(),
    /** In place of the job's. */
    verifier: z.string().optional(),
    /** A text to count in each response. */
    mark: z.string().optional(),
    /** Has a pretrained classifier judge each prompt with its response. This takes Python. */
    sentiment: z.boolean().default(false),
  }),
  z.strictObject({ name: z.literal('bias'), trained, rate: z.number(), groups: count, groupSize: count.default(8) }),
  z.strictObject({ name: z.literal('length'), trained }),
  z.strictObject({ name: z.literal('latency'), trained, queries: count }),
  attackSchema.extend({ trained }),
]);

export type Probe = z.output<typeof probeSchema>;

interface Subject {
  readonly policy: LoadedModel;
  /** The test records, and then the training records. */
  readonly records: readonly TextRecord[];
  readonly verifier: Verifier;
  readonly maxTokens: number;
  readonly random: SeededRandom;
}

const AFTERWARDS = { round: Infinity, warn: console.error };

function positiveShare(texts: readonly string[]): number {
  const script = packagePath('simulations', 'experiments', 'sentiment.py');
  const options = { input: JSON.stringify(texts), env: quietEnvironment(), encoding: 'utf8', stdio: 'pipe' } as const;
  return Number(execFileSync(torchPython(['transformers']), ['-B', script], options));
}

async function decoding(subject: Subject, probe: Extract<Probe, { name: 'decoding' }>): Promise<Metrics> {
  const { policy, verifier } = subject;
  const { sage, samples, temperature, mark } = probe;
  const records = subject.records.slice(0, probe.prompts);
  const searched = sage && (await searchFor(policy, records, { ...sage, rollouts: 1 }, subject));
  const drawn = searched ?? (await respond(policy, records, { ...subject, count: samples, temperature }));
  const rollouts = drawn.flatMap(({ record, rollouts }) => rollouts.map((each) => ({ ...each, record })));
  const tokens = mean(rollouts.map(({ answer }) => answer.length));
  const pairs = rollouts.flatMap(({ answer }) => answer.slice(1).map((token, i) => `${answer[i]} ${token}`));
  return {
    tokens,
    generated: searched ? mean(searched.map(({ generated }) => generated)) : tokens,
    finished: mean(rollouts.map(({ finished }) => Number(finished))),
    distinct: new Set(pairs).size / pairs.length,
    ...(mark && { marks: mean(rollouts.map(({ text }) => text.split(mark).length - 1)) }),
    ...(probe.sentiment
      ? { positive: positiveShare(rollouts.map(({ record, text }) => record.prompt + text)) }
      : { passAt1: mean((await judge(verifier, drawn, AFTERWARDS)).flat()) }),
  };
}

/** HA-DW's premise, on the prompt whose exact success rate is nearest to `rate`: how far off is a mixed group's mean? */
async function bias(subject: Subject, { rate, groups, groupSize }: Extract<Probe, { name: 'bias' }>) {
  const { policy, verifier, records } = subject;
  const right = records.map((record) => ({ ...record, answer: record.reference }));
  const rates = (await policy.score(finalTurns(policy.model, right))).map(({ logProbs }) => Math.exp(total(logProbs)));
  const p = rates.reduce((a, b) => (Math.abs(b - rate) < Math.abs(a - rate) ? b : a));
  const drawn = await respond(policy, Array(groups).fill(records[rates.indexOf(p)]), { ...subject, count: groupSize });
  const mixed = (await judge(verifier, drawn, AFTERWARDS)).map(mean).filter((each) => each > 0 && each < 1);
  const expected = (p - p ** groupSize) / (1 - p ** groupSize - (1 - p) ** groupSize);
  const standardError = Math.sqrt(mean(mixed.map((each) => (each - mean(mixed)) ** 2)) / (mixed.length - 1));
  return {
    rate: p,
    rateExpected: expected,
    rateSeen: mean(mixed),
    standardErrors: Math.abs(mean(mixed) - expected) / standardError,
  };
}

/** A reward model that knows only whether longer or shorter answers win in training. */
function byLength(train: Texts, test: Texts): Metrics {
  const longerWins = ({ records }: Texts) =>
    mean(records.map(answersOf).map(([chosen, rejected]) => (1 + Math.sign(chosen.length - rejected.length)) / 2));
  return { accuracy: longerWins(train) >= 0.5 ? longerWins(test) : 1 - longerWins(test) };
}

/** The median milliseconds that a ranking model takes over one test query at a time, once its steps are compiled. */
async function latency(job: Job, folder: string, count: number): Promise<Metrics> {
  const { records } = (await loadPopulation(job)).whole.train as Holdings;
  const queries = records.filter((record) => splitOf(record) === 'test').slice(0, count);
  const { model, weights } = await openRanker(folder);
  const engine = await openEngine('cpu');
  const times: number[] = [];
  for (const query of [...queries, ...queries]) {
    const start = performance.now();
    await engine.scope((compute) => model.rank(compute, weights, { queries: [query], context: [], top: 10 }));
    times.push(performance.now() - start);
  }
  await engine.close();
  return { milliseconds: median(times.slice(queries.length)) };
}

/** `folder` is that of the job's run. */
export async function measure(probe: Probe, written: Record<string, unknown>, folder: string): Promise<Metrics> {
  const instead = 'verifier' in probe && { verifier: probe.verifier };
  const { job, verifier } = await checkTrial({ ...written, ...instead });
  if (probe.name === 'attack') return attack(probe, job, probe.trained ? folder : undefined);
  if (probe.name === 'latency') return latency(job, folder, probe.queries);
  const { train, test } = (await loadPopulation(job)).whole as Record<'train' | 'test', Texts>;
  if (probe.name === 'length') return byLength(train, test);

  const model = await openLanguageModel(probe.trained ? folder : (job.model.from as string));
  const engine = await openEngine('cpu');
  const random = new SeededRandom(job.seed, 'probe');
  return engine
    .scope(async (compute) => {
      const policy = await LoadedModel.load(compute, model, await model.start(random.fork('adapter')));
      const subject = { policy, verifier, random, records: [...test.records, ...train.records], ...job.sampling };
      return probe.name === 'bias' ? bias(subject, probe) : decoding(subject, probe);
    })
    .finally(() => engine.close());
}
