import type { ScoreTables } from '../../datasets/objectives/test-sums.js';
import type { Metrics } from '../../federation/contract.js';
import type { Job } from '../../federation/job.js';
import type { RoundSummary } from '../../federation/report.js';
import { formatMetric, pluralize, toPlainMetricName, toValidationMetricName } from '../../shared/format.js';
import { total } from '../../shared/math.js';
import { SettingError } from '../../shared/settings.js';
import { suggestName } from '../../shared/suggest.js';
import type { RoundCheckpoint } from '../storage/store-interfaces.js';

/** Early stopping watches the first of these that the run measures, unless the job names one. */
const DEFAULT_METRICS = ['loss', 'passAt1', 'ndcg10', 'mrr', 'hr10', 'auc'];
/** The reported loss has no class weights, so it rises as training starts to favour a rare class. */
const DEFAULT_METRICS_WITH_CLASS_WEIGHTS = ['auc', 'balancedAccuracy', 'macroF1', ...DEFAULT_METRICS];
const LOWER_IS_BETTER = /loss|rmse|mae|brier|error|spread/i;

/** `validation` has NaN for a metric that these rows do not determine, so a name that it lacks is a mistake. */
export function chooseMetric({ train }: Job, validation: Metrics): string {
  const written = train.earlyStopping?.metric;
  const defaults = train.classWeights ? DEFAULT_METRICS_WITH_CLASS_WEIGHTS : DEFAULT_METRICS;
  const name = written
    ? toValidationMetricName(toPlainMetricName(written))
    : defaults.map(toValidationMetricName).find((each) => Number.isFinite(validation[each]));
  if (name && name in validation) return name;
  const known = Object.keys(validation).map(toPlainMetricName);
  throw new SettingError(
    ['train', 'earlyStopping', 'metric'],
    written
      ? `this job does not measure "${written}". ${suggestName(written, known)}`
      : `it must be given for this job. Choose from: ${known.join(', ')}.`,
  );
}

/**
 * Compares a round with the best so far, by its `validation` metrics alone. Those are missing if the round was not
 * evaluated, and it then neither improves nor uses up patience.
 */
export function updateBestRound(
  { job, last, warn }: { job: Job; last: RoundCheckpoint | undefined; warn(message: string): void },
  round: { summary: RoundSummary; stateDigest: string; validation: Metrics | undefined },
): Pick<RoundCheckpoint, 'best' | 'kept'> {
  const options = job.train.earlyStopping;
  if (!options) return {};
  const { best, kept } = last ?? {};
  const { summary, stateDigest, validation } = round;
  if (!validation || Object.keys(validation).length === 0) return { best, kept };
  const metric = best?.metric ?? chooseMetric(job, validation);
  const value = validation[metric];
  if (!Number.isFinite(value)) {
    warn(`Early stopping passes over this round, whose validation rows do not determine ${metric}.`);
    return { best, kept };
  }
  if (best && kept) {
    const mode = options.mode ?? (LOWER_IS_BETTER.test(metric) ? 'min' : 'max');
    const gain = mode === 'min' ? best.value - value : value - best.value;
    if (gain <= options.minDelta) return { best, kept: { ...kept, evaluationsSince: kept.evaluationsSince + 1 } };
  }
  return { best: { round: summary.round, metric, value }, kept: { summary, stateDigest, evaluationsSince: 0 } };
}

/** With fewer validation rows of a class than this, single rows decide which round is best. */
const MIN_VALIDATION_ROWS = 10;

export function findFewRowsWarning({ confusion }: ScoreTables = {}): string | undefined {
  if (!confusion) return undefined;
  const rowsByClass = confusion.counts.map((predictions) => total(predictions));
  const fewest = Math.min(...rowsByClass);
  if (fewest >= MIN_VALIDATION_ROWS) return undefined;
  const label = confusion.classes[rowsByClass.indexOf(fewest)];
  return `The label "${label}" has only ${pluralize(fewest, 'validation row')}, so chance may decide which round is kept. Raise data.validationFraction.`;
}

/** Why early stopping ends the run after this checkpoint, if it does. */
export function findEarlyStopReason({ train }: Job, checkpoint: RoundCheckpoint | undefined): string | undefined {
  const { patience = 'forever', minDelta = 0 } = train.earlyStopping ?? {};
  if (!checkpoint?.best || !checkpoint.kept || patience === 'forever') return undefined;
  if (checkpoint.kept.evaluationsSince < patience) return undefined;
  const margin = minDelta > 0 ? ` by more than ${minDelta}` : '';
  return `The run ends after round ${checkpoint.round}, since ${checkpoint.best.metric} has not improved${margin} in ${pluralize(patience, 'evaluation')}.`;
}

/** Says which round's model and metrics are the run's, if the job stops early. */
export function describeKeptRound(
  { train }: Job,
  last: Pick<RoundSummary, 'round' | 'best'> | undefined,
): string | undefined {
  if (!train.earlyStopping || !last) return undefined;
  if (!last.best) return `No round has a validation score, so the run keeps round ${last.round}, its latest.`;
  const { round, metric, value } = last.best;
  return `The run keeps round ${round}, which had the best ${metric}: ${formatMetric(metric, value)}.`;
}
