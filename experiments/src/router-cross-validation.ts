import { join } from 'node:path';
import * as z from 'zod';
import { computeBaselineMetrics, computeQueryMetrics } from '../../applications/rag-router/evaluation.js';
import { type MeasuredQuery, measureRoutes } from '../../applications/rag-router/measurement.js';
import { parseRoutingQueries } from '../../applications/rag-router/query.js';
import preRoute, { type PreRouteModel } from '../../applications/rag-router/ranker.js';
import { openFile } from '../../datasets/node/files.js';
import { buildCatalogue } from '../../datasets/ranking/catalogue.js';
import { readJsonValues } from '../../datasets/ranking/file-reading.js';
import { parseRankingRecord } from '../../datasets/ranking/records.js';
import { loadAssetsLocally } from '../../domains/ranking/node/saved-model.js';
import type { Job } from '../../federation/job.js';
import type { PreRouteOptions } from '../../models/ranking/pre-route/options.js';
import { DEFAULT_ENCODER } from '../../models/text/encoder.js';
import { importEncoder } from '../../models/text/node/open.js';
import { mean, range, total } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { openTestEngine, runInMemory } from '../../testing/index.js';
import type { ProblemScores } from './problem-scores.js';

/** Cross-validates a router by document. The job is trained once for each fold. */
export const routingProbeSchema = z.strictObject({
  name: z.literal('routing'),
  trained: z.literal(false).default(false),
  /** The job's router, or a baseline that needs no training. */
  policy: z.enum(['router', 'rag', 'lc', 'selfRoute', 'oracle']).default('router'),
  folds: z.int().min(2).default(3),
  /** Scores the validation documents, which are in no fold, in place of the folds. */
  validation: z.boolean().default(false),
});

type RoutingProbe = z.output<typeof routingProbeSchema>;
type Fields = { readonly id?: string; readonly document?: string };

/** What a policy gave on one question, beside what the two fixed policies give. */
type Outcome = Record<'score' | 'tokens' | 'ragScore' | 'ragTokens' | 'lcScore' | 'lcTokens', number> & {
  readonly document: string;
};

const VALIDATION_EVERY = 6;

/** The documents to hold out in each run. They depend on no seed, so that tuning never sees a fold's scores. */
export function listFolds(documents: readonly string[], { folds, validation }: RoutingProbe): string[][] {
  const shuffled = new SeededRandom('folds').shuffled(documents);
  if (validation) return [shuffled.filter((_, i) => i % VALIDATION_EVERY === 0)];
  return deal(
    shuffled.filter((_, i) => i % VALIDATION_EVERY > 0),
    folds,
  );
}

const deal = <T>(values: readonly T[], hands: number) =>
  range(hands).map((hand) => values.filter((_, i) => i % hands === hand));

/**
 * Each metric as one value for each document, scaled so that their mean is the mean over the questions. A random router
 * at equal tokens takes the whole text for the same fraction of the tokens that separate the two fixed policies.
 */
export function summarizeByDocument(outcomes: readonly Outcome[]): ProblemScores {
  const randomRate =
    mean(outcomes.map((each) => each.tokens - each.ragTokens)) /
    mean(outcomes.map((each) => each.lcTokens - each.ragTokens));
  const documents = [...new Set(outcomes.map(({ document }) => document))];
  const byDocument = (read: (outcome: Outcome) => number) =>
    documents.map(
      (id) =>
        (total(outcomes.filter(({ document }) => document === id).map(read)) * documents.length) / outcomes.length,
    );
  return {
    score: byDocument(({ score }) => score),
    tokens: byDocument(({ tokens }) => tokens),
    scoreOverRandom: byDocument(({ score, ragScore, lcScore }) => score - ragScore - randomRate * (lcScore - ragScore)),
  };
}

/** Trains on `documents`, which the seed deals to the clients, and returns the weights. */
async function trainRouter(job: Job, rows: readonly Fields[], documents: readonly string[]) {
  const hands = deal(new SeededRandom(job.seed, 'clients').shuffled(documents), job.clients.count ?? 1);
  const clients = hands.map((hand, i) => [
    `site-${i + 1}`,
    rows.filter((row) => hand.includes(row.document ?? row.id ?? '')),
  ]);
  const { model = {} } = await runInMemory(
    { ...job, data: { testFraction: 0 } },
    { clients: Object.fromEntries(clients) },
  );
  return model;
}

async function openRouter(options: PreRouteOptions) {
  const catalogue = buildCatalogue({}, []);
  const readsText = preRoute.readsText?.(options, catalogue);
  const encoder = readsText ? await importEncoder(options.encoder ?? DEFAULT_ENCODER) : undefined;
  return preRoute.build(options, await loadAssetsLocally({ catalogue, encoder })) as PreRouteModel;
}

export async function crossValidateRouter(probe: RoutingProbe, job: Job): Promise<ProblemScores> {
  const options = job.model as PreRouteOptions;
  const file = await openFile(join(job.data.path as string, 'train.jsonl'));
  const rows = (await readJsonValues(file)).map(({ value }) => value as Fields);
  const records = rows.map((row, i) => parseRankingRecord(row, `line ${i + 1}`));
  const documents = rows.flatMap(({ id }) => id ?? []);
  const { policy } = probe;
  const router = policy === 'router' && (await openRouter(options));
  const engine = await openTestEngine();
  const outcomes: Outcome[] = [];
  try {
    for (const fold of listFolds(documents, probe)) {
      const queries: MeasuredQuery[] = [];
      for (const query of parseRoutingQueries(records, records))
        if (fold.includes(query.document.id)) queries.push(await measureRoutes(query, options, {}));
      let metrics: Record<string, number | undefined>[];
      if (router) {
        const weights = await trainRouter(
          job,
          rows,
          documents.filter((id) => !fold.includes(id)),
        );
        const decisions = await engine.scope((compute) => router.decide(compute, weights, queries));
        metrics = queries.map((query, i) => computeQueryMetrics(query, decisions[i], options));
      } else {
        metrics = queries
          .map((query): Record<string, number | undefined> => computeBaselineMetrics(query, options))
          .map((all) => ({ ...all, score: all[`${policy}Score`], tokens: all[`${policy}Tokens`] }));
      }
      outcomes.push(...metrics.map((each, i) => ({ ...each, document: queries[i].document.id }) as Outcome));
    }
  } finally {
    await engine.close();
  }
  // Self-Route needs to know where one model abstained.
  return outcomes.every(({ score }) => score !== undefined) ? summarizeByDocument(outcomes) : {};
}
