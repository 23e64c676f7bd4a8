import { execFileSync } from 'node:child_process';
import * as z from 'zod';
import { ensureTorchPython, quietEnvironment } from '../../bench/python.js';
import { getSplit, type RankingDataset } from '../../datasets/ranking/dataset.js';
import type { TextRecord, TextRows } from '../../datasets/text-records.js';
import type { Verifier } from '../../datasets/verifiers/verifiers.js';
import { generateRollouts } from '../../domains/language/generation.js';
import { preferenceAnswers } from '../../domains/language/preference-tokenization.js';
import { tokenizeFinalTurns } from '../../domains/language/tokenization.js';
import { computeRewards } from '../../domains/language/verifier-rewards.js';
import type { Metrics } from '../../federation/contract.js';
import type { Job } from '../../federation/job.js';
import { openBuiltInRanker } from '../../jobs/node/open-ranker.js';
import { openEngine } from '../../kernels/node/open-engine.js';
import { sageSchema, searchRollouts } from '../../methods/rl/extensions/sage/extension.js';
import { LoadedModel } from '../../models/language/loaded-model.js';
import { openLanguageModel } from '../../models/language/node/open.js';
import { mean, median, total } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { loadPopulation } from '../../simulations/client-datasets.js';
import { attackSchema, runAttributeInference } from './attribute-inference.js';
import { classScoresSchema, probeClassScores } from './class-scores.js';
import { type ProblemScores, problemsSchema, scoreProblems } from './problem-scores.js';
import { crossValidateRouter, routingProbeSchema } from './router-cross-validation.js';
import { resolveTrialJob } from './verifiers/index.js';

// A probe is a measurement that a run does not report itself, such as a model's latency or an attack's success.

const count = z.int().positive();
/** Whether to run the job and measure its final model. If false, the job only names the model and the data. */
const trained = z.boolean().default(false);

export const probeSchema = z.discriminatedUnion('name', [
  z.strictObject({
    name: z.literal('decoding'),
    trained,
    prompts: count,
    /** Responses sampled for each prompt, when `sage` is not set. */
    samples: count.default(1),
    temperature: z.number().min(0).default(1),
    sage: sageSchema.optional(),
    /** Overrides the job's verifier. */
    verifier: z.string().optional(),
    /** A text to count in each response. */
    mark: z.string().optional(),
    /** Has a pretrained sentiment classifier score each prompt with its response. This needs Python. */
    sentiment: z.boolean().default(false),
  }),
  z.strictObject({ name: z.literal('bias'), trained, rate: z.number(), groups: count, groupSize: count.default(8) }),
  z.strictObject({ name: z.literal('length'), trained }),
  z.strictObject({ name: z.literal('latency'), trained, queries: count }),
  classScoresSchema,
  routingProbeSchema,
  attackSchema.extend({ trained }),
  problemsSchema.extend({ trained }),
]);

export type Probe = z.output<typeof probeSchema>;

interface ProbeContext {
  readonly policy: LoadedModel;
  /** The test records, and then the training records. */
  readonly records: readonly TextRecord[];
  readonly verifier: Verifier;
  readonly maxTokens: number;
  readonly random: SeededRandom;
}

const POST_TRAINING_ROUND = { round: Infinity, warn: console.error };

function positiveFraction(texts: readonly string[]): number {
  const script = packagePath('experiments', 'src', 'score_sentiment.py');
  const options = { input: JSON.stringify(texts), env: quietEnvironment(), encoding: 'utf8', stdio: 'pipe' } as const;
  return Number(execFileSync(ensureTorchPython(['transformers']), ['-B', script], options));
}

async function probeDecoding(context: ProbeContext, probe: Extract<Probe, { name: 'decoding' }>): Promise<Metrics> {
  const { policy, verifier } = context;
  const { sage, samples, temperature, mark } = probe;
  const records = context.records.slice(0, probe.prompts);
  const sageGroups = sage && (await searchRollouts(policy, records, { ...sage, rollouts: 1 }, context));
  const rolloutGroups =
    sageGroups ?? (await generateRollouts(policy, records, { ...context, count: samples, temperature }));
  const rollouts = rolloutGroups.flatMap(({ record, rollouts }) => rollouts.map((rollout) => ({ ...rollout, record })));
  const tokens = mean(rollouts.map(({ answer }) => answer.length));
  const bigrams = rollouts.flatMap(({ answer }) => answer.slice(1).map((token, i) => `${answer[i]} ${token}`));
  return {
    tokens,
    generated: sageGroups ? mean(sageGroups.map(({ generated }) => generated)) : tokens,
    finished: mean(rollouts.map(({ finished }) => Number(finished))),
    distinct: new Set(bigrams).size / bigrams.length,
    ...(mark && { marks: mean(rollouts.map(({ text }) => text.split(mark).length - 1)) }),
    ...(probe.sentiment
      ? { positive: positiveFraction(rollouts.map(({ record, text }) => record.prompt + text)) }
      : { passAt1: mean((await computeRewards(verifier, rolloutGroups, POST_TRAINING_ROUND)).flat()) }),
  };
}

/**
 * Tests HA-DW's premise: among groups with both right and wrong answers, the mean reward is a biased estimate of the
 * success rate. It uses the prompt whose exact success rate is nearest to `rate`.
 */
async function probeBias(context: ProbeContext, { rate, groups, groupSize }: Extract<Probe, { name: 'bias' }>) {
  const { policy, verifier, records } = context;
  const withReferenceAnswers = records.map((record) => ({ ...record, answer: record.reference }));
  const successRates = (await policy.score(tokenizeFinalTurns(policy.model, withReferenceAnswers))).map(
    ({ logProbs }) => Math.exp(total(logProbs)),
  );
  const p = successRates.reduce((a, b) => (Math.abs(b - rate) < Math.abs(a - rate) ? b : a));
  const rolloutGroups = await generateRollouts(policy, Array(groups).fill(records[successRates.indexOf(p)]), {
    ...context,
    count: groupSize,
  });
  const mixedGroupMeans = (await computeRewards(verifier, rolloutGroups, POST_TRAINING_ROUND))
    .map(mean)
    .filter((groupMean) => groupMean > 0 && groupMean < 1);
  // The mean reward of a group, given that it has both right and wrong answers.
  const expected = (p - p ** groupSize) / (1 - p ** groupSize - (1 - p) ** groupSize);
  const observed = mean(mixedGroupMeans);
  const variance = mean(mixedGroupMeans.map((groupMean) => (groupMean - observed) ** 2));
  const standardError = Math.sqrt(variance / (mixedGroupMeans.length - 1));
  return {
    rate: p,
    rateExpected: expected,
    rateSeen: observed,
    standardErrors: Math.abs(observed - expected) / standardError,
  };
}

/** A reward model that knows only whether longer or shorter answers win in training. */
function probeLengthBaseline(train: TextRows, test: TextRows): Metrics {
  const longerWinRate = ({ records }: TextRows) =>
    mean(
      records.map(preferenceAnswers).map(([chosen, rejected]) => (1 + Math.sign(chosen.length - rejected.length)) / 2),
    );
  return { accuracy: longerWinRate(train) >= 0.5 ? longerWinRate(test) : 1 - longerWinRate(test) };
}

/** The median milliseconds that a ranking model takes over one test query at a time, once its steps are compiled. */
async function probeLatency(job: Job, folder: string, count: number): Promise<Metrics> {
  const { records } = (await loadPopulation(job)).whole.train as RankingDataset;
  const queries = records.filter((record) => getSplit(record) === 'test').slice(0, count);
  const { model, weights } = await openBuiltInRanker(folder);
  const engine = await openEngine({ backend: 'cpu' });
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
export async function runProbe(
  probe: Probe,
  rawJob: Record<string, unknown>,
  folder: string,
): Promise<Metrics | ProblemScores> {
  const verifierOverride = 'verifier' in probe && probe.verifier && { verifier: probe.verifier };
  const { job, verifier } = await resolveTrialJob({ ...rawJob, ...verifierOverride });
  if (probe.name === 'attack') return runAttributeInference(probe, job, probe.trained ? folder : undefined);
  if (probe.name === 'problems') return scoreProblems(probe, job, verifier, probe.trained ? folder : undefined);
  if (probe.name === 'classes') return probeClassScores(job, folder, probe.rareBelow);
  if (probe.name === 'routing') return crossValidateRouter(probe, job);
  if (probe.name === 'latency') return probeLatency(job, folder, probe.queries);
  const { train, test } = (await loadPopulation(job)).whole as Record<'train' | 'test', TextRows>;
  if (probe.name === 'length') return probeLengthBaseline(train, test);

  const model = await openLanguageModel(probe.trained ? folder : (job.model.from as string));
  const engine = await openEngine({ backend: 'cpu' });
  const random = new SeededRandom(job.seed, 'probe');
  return engine
    .scope(async (compute) => {
      const policy = await LoadedModel.load(compute, model, await model.start(random.fork('adapter')));
      const context = { policy, verifier, random, records: [...test.records, ...train.records], ...job.sampling };
      return probe.name === 'bias' ? probeBias(context, probe) : probeDecoding(context, probe);
    })
    .finally(() => engine.close());
}
