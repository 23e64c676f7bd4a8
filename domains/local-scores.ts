import { type AnyRows, type Dataset, subsetRows } from '../datasets/rows.js';
import type { DataSchema } from '../datasets/schema.js';
import type { Domain, Metrics, Setup } from '../federation/contract.js';
import type { Compute } from '../kernels/engine.js';
import { buildClassifier } from '../models/classifiers/zoo.js';
import { range } from '../shared/math.js';
import { pickBy } from '../shared/objects.js';
import { getModelAdapter } from './index.js';
import type { TrainedWeights } from './model-file.js';

/** The most rows that are scored, so that scoring never makes a client late for its round. */
const MAX_ROWS = { shortSteps: 1000, longSteps: 8 };

export interface LocalScores {
  readonly metrics: Metrics;
  /** Missing for a model that chooses its own test records. */
  readonly rows?: number;
  /** Whether the rows were kept out of training. */
  readonly heldOut: boolean;
}

const keepFinite = (metrics: Metrics) => pickBy(metrics, (value) => Number.isFinite(value));

/** Rows at even steps, since a file may be sorted by its label. */
function thinRows(rows: AnyRows, maxRows: number): AnyRows {
  const size = rows.labels.length;
  if (size <= maxRows) return rows;
  return subsetRows(
    rows,
    range(maxRows).map((i) => Math.floor((i * size) / maxRows)),
  );
}

/** Scores a model for the owner of the data: on its test rows, or on its training rows if it has none. */
export async function scoreLocally(
  compute: Compute,
  setup: Setup<unknown, Domain>,
  { groupModel, model: ownOptions, weights }: TrainedWeights & { groupModel: Domain['model'] },
  data: Dataset<AnyRows>,
): Promise<LocalScores> {
  const model = ownOptions ? buildClassifier(ownOptions, setup.schema as DataSchema) : groupModel;
  const adapter = getModelAdapter(model);
  const evaluator = adapter.hasOwnSplits ? adapter.createEvaluator?.(model) : undefined;
  if (evaluator) {
    const sums = await evaluator.scoreOnClient(compute, weights, { train: adapter.encodeRows(data.train, setup) });
    return { metrics: sums.scored ? keepFinite(evaluator.format.toMetrics(sums)) : {}, heldOut: true };
  }
  // A run goes on without the rows whose label its model lacks.
  const candidates = data.test ?? data.train;
  const unknown = new Set(adapter.findUnknownLabels?.(candidates.labels, setup.schema));
  const known = range(candidates.labels.length).filter((row) => !unknown.has(candidates.labels[row]));
  const rows = thinRows(subsetRows(candidates, known), adapter.hasLongSteps ? MAX_ROWS.longSteps : MAX_ROWS.shortSteps);
  const metrics = known.length ? await adapter.score(compute, model, weights, adapter.encodeRows(rows, setup)) : {};
  return { metrics: keepFinite(metrics), rows: rows.labels.length, heldOut: data.test !== undefined };
}
