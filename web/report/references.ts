import type { Metrics, RoundTables } from '../../federation/contract.js';
import { total } from '../../shared/math.js';

/** The score of a rule that needs no training, on the same test rows as the model's. */
export interface ReferenceScore {
  readonly label: string;
  readonly value: number;
}

/** A run reports the score of such a rule under the metric's name with one of these prefixes, as in `bm25Ndcg10`. */
const RULE_LABELS = {
  persistence: 'repeating the last value',
  popularity: 'the most popular items',
  recurrence: 'repeating earlier answers',
  bm25: 'BM25',
  cosine: "the encoder's cosine",
  frozen: 'the frozen encoder',
};

export function listReferences(metric: string, metrics: Metrics, { confusion }: RoundTables = {}): ReferenceScore[] {
  const references = Object.entries(RULE_LABELS).map(([prefix, label]) => ({
    label,
    value: metrics[prefix + metric[0].toUpperCase() + metric.slice(1)],
  }));
  if (['auc', 'concordance'].includes(metric)) references.push({ label: 'chance', value: 0.5 });
  // R² is 1 less the ratio of the model's squared error to that of the mean.
  if (metric === 'rmse') references.push({ label: 'always the mean', value: metrics.rmse / Math.sqrt(1 - metrics.r2) });
  if (metric === 'accuracy' && confusion) {
    const rows = confusion.counts.map((predictions) => total(predictions));
    const most = Math.max(...rows);
    references.push({ label: `always “${confusion.classes[rows.indexOf(most)]}”`, value: most / total(rows) });
  }
  return references.filter(({ value }) => Number.isFinite(value));
}
