// Under label skew, one accuracy hides what a client has gained on the classes that it lacks, and lost on its own.

import { existsSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { groupIndicesByValue } from '../../datasets/partition.js';
import type { Rows } from '../../datasets/rows.js';
import { readSavedClassifier } from '../../domains/classification/node/open-classifier.js';
import { predictRows } from '../../domains/classification/prediction.js';
import { MODEL_FILE } from '../../domains/model-file.js';
import type { Metrics } from '../../federation/contract.js';
import type { Job } from '../../federation/job.js';
import { openEngine } from '../../kernels/node/open-engine.js';
import { mean, total } from '../../shared/math.js';
import { loadPopulation, type Population } from '../../simulations/client-datasets.js';

export const classScoresSchema = z.strictObject({
  name: z.literal('classes'),
  trained: z.literal(true).default(true),
  /** A class is rare at a client that has fewer training rows of it. */
  rareBelow: z.int().positive().default(10),
});

interface ClientPredictions {
  readonly trainLabels: readonly string[];
  /** One for each test row. */
  readonly predictions: readonly unknown[];
}

/**
 * Both metrics are means over clients. `accuracyRare` is on the test rows of a client's rare classes, if it has any.
 * `accuracyOwnMix` weights each class's recall by its fraction of the client's training rows.
 */
export function scoreByClassFrequency(
  clients: readonly ClientPredictions[],
  testLabels: readonly string[],
  rareBelow: number,
): Metrics {
  const testRowsByClass = [...groupIndicesByValue(testLabels)];
  const scores = clients.map(({ trainLabels, predictions }) => {
    const classes = testRowsByClass.map(([label, rows]) => ({
      trainRows: trainLabels.filter((each) => each === label).length,
      hits: rows.map((row) => Number(predictions[row] === label)),
    }));
    return {
      rareHits: classes.filter(({ trainRows }) => trainRows < rareBelow).flatMap(({ hits }) => hits),
      ownMix:
        total(classes.map(({ trainRows, hits }) => trainRows * mean(hits))) /
        total(classes.map(({ trainRows }) => trainRows)),
    };
  });
  const rareAccuracies = scores.filter(({ rareHits }) => rareHits.length > 0).map(({ rareHits }) => mean(rareHits));
  return {
    ...(rareAccuracies.length > 0 && { accuracyRare: mean(rareAccuracies) }),
    accuracyOwnMix: mean(scores.map(({ ownMix }) => ownMix)),
  };
}

/** Scores each client's model, or else the shared one, on the test rows that all clients share. */
export async function probeClassScores(job: Job, folder: string, rareBelow: number): Promise<Metrics> {
  const population = (await loadPopulation(job)) as Population<Rows>;
  const test = population.whole.test as Rows;
  const engine = await openEngine({ backend: 'cpu' });
  const clients: ClientPredictions[] = [];
  try {
    for (const [id, { train }] of population.clients) {
      const ownModel = join(folder, 'clients', id, MODEL_FILE);
      const classifier = await readSavedClassifier(existsSync(ownModel) ? ownModel : folder);
      const predictions = await predictRows(engine, classifier, test);
      clients.push({
        trainLabels: train.labels,
        predictions: predictions.map((each) => 'label' in each && each.label),
      });
    }
  } finally {
    await engine.close();
  }
  return scoreByClassFrequency(clients, test.labels, rareBelow);
}
