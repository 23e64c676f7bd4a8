import { existsSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { openFile } from '../../datasets/node/files.js';
import { readTexts, type TextRows } from '../../datasets/text-records.js';
import type { Verifier } from '../../datasets/verifiers/verifiers.js';
import { generateRollouts } from '../../domains/language/generation.js';
import { computeRewards } from '../../domains/language/verifier-rewards.js';
import type { Job } from '../../federation/job.js';
import { openEngine } from '../../kernels/node/open-engine.js';
import { LoadedModel } from '../../models/language/loaded-model.js';
import { openLanguageModel } from '../../models/language/node/open.js';
import { CHECKPOINT_FILES } from '../../models/language/saving.js';
import { inputError } from '../../shared/errors.js';
import { mean } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { loadPopulation, type Population } from '../../simulations/client-datasets.js';

/** Scores each language model of a run on each held-out problem, so that arms can be paired by problem. */
export const problemsSchema = z.strictObject({
  name: z.literal('problems'),
  /** A file of problems, in place of the job's test records. */
  path: z.string().optional(),
  /** The field of that file which gives each problem's kind. */
  label: z.string().optional(),
  /** Scores each client only on the problems whose kind is its name, and the server on none. */
  own: z.boolean().optional(),
  /** Keeps only the first problems. */
  prompts: z.int().positive().optional(),
  /** Responses sampled for each problem. */
  samples: z.int().positive().default(4),
  temperature: z.number().min(0).default(1),
  /** Overrides the job's verifier. */
  verifier: z.string().optional(),
});

type ProblemsProbe = z.output<typeof problemsSchema>;

/** By metric, a score for each problem. The metric is their mean. */
export type ProblemScores = Record<string, readonly number[]>;

const holdsModel = (folder: string) =>
  [CHECKPOINT_FILES.adapterWeights, CHECKPOINT_FILES.weights].some((file) => existsSync(join(folder, file)));

/** Where a client's model is: its own, its group's or the shared one. With no run, it is the one that it starts from. */
function findClientModel(job: Job, { groups }: Population, client: string, runFolder?: string): string {
  const group = job.clients.groups?.find(({ name }) => name === groups.get(client));
  const folder = runFolder
    ? [join(runFolder, 'clients', client), join(runFolder, 'groups', group?.name ?? ''), runFolder].find(holdsModel)
    : (group?.model ?? job.model).from;
  if (!folder) throw inputError(`probe: there is no saved model of the client "${client}".`);
  return folder as string;
}

async function scoreModel(
  from: string,
  records: TextRows['records'],
  probe: ProblemsProbe,
  job: Job,
  verifier: Verifier,
) {
  const model = await openLanguageModel(from);
  const engine = await openEngine({ backend: 'cpu', threads: 1 });
  // Every arm gets the same draws, so that differences are not noise.
  const random = new SeededRandom(job.seed, 'probe');
  const sampling = { ...job.sampling, count: probe.samples, temperature: probe.temperature, random };
  const groups = await engine
    .scope(async (compute) => {
      const policy = await LoadedModel.load(compute, model, await model.start(random.fork('adapter')));
      return generateRollouts(policy, records, sampling);
    })
    .finally(() => engine.close());
  return (await computeRewards(verifier, groups, { round: Infinity, warn: console.error })).map(mean);
}

/** Adds `METRIC.KIND` for each metric, which keeps the problems of that kind. */
function splitByKind(scores: ProblemScores, kinds: readonly string[]): ProblemScores {
  const byKind = Object.entries(scores).flatMap(([metric, values]) =>
    [...new Set(kinds)].map((kind) => [`${metric}.${kind}`, values.filter((_, i) => kinds[i] === kind)]),
  );
  return { ...scores, ...Object.fromEntries(byKind) };
}

/** Gives `passAt1.CLIENT`, their mean as `passAt1`, and `serverPassAt1` if the run left a model on the server. */
export async function scoreProblems(
  probe: ProblemsProbe,
  job: Job,
  verifier: Verifier,
  runFolder?: string,
): Promise<ProblemScores> {
  const population = await loadPopulation(job);
  const problems = probe.path
    ? await readTexts(await openFile(probe.path), { label: probe.label })
    : (population.whole.test as TextRows);
  const records = problems.records.slice(0, probe.prompts);
  const score = (from: string, subset = records) => scoreModel(from, subset, probe, job, verifier);

  const scores: ProblemScores = {};
  for (const client of population.clients.keys()) {
    const subset = probe.own ? records.filter((_, i) => problems.labels?.[i] === client) : records;
    if (subset.length === 0) throw inputError(`probe: no problem has the kind "${client}".`);
    scores[`passAt1.${client}`] = await score(findClientModel(job, population, client, runFolder), subset);
  }
  const clientScores = Object.values(scores);
  if (probe.own) return { ...scores, passAt1: clientScores.flat() };
  scores.passAt1 = records.map((_, i) => mean(clientScores.map((values) => values[i])));
  const serverFolder = runFolder && join(runFolder, 'server');
  if (serverFolder && holdsModel(serverFolder)) scores.serverPassAt1 = await score(serverFolder);
  return probe.label ? splitByKind(scores, problems.labels as string[]) : scores;
}
