// What the pages know of a metric from its name. A plugin or an external model may report any name at all.

import { formatMetric, toPlainMetricName } from '../../shared/format.js';

const LABELS = new Map(
  Object.entries({
    accuracy: 'Accuracy',
    accuracyWorst: "Worst site's accuracy",
    accuracySpread: 'Spread of accuracy over sites',
    balancedAccuracy: 'Balanced accuracy',
    macroF1: 'Macro F1',
    microF1: 'Micro F1',
    auc: 'ROC AUC',
    microAuc: 'Micro ROC AUC',
    prAuc: 'Average precision',
    sensitivity: 'Sensitivity',
    specificity: 'Specificity',
    brier: 'Brier score',
    calibrationError: 'Calibration error',
    rmse: 'RMSE',
    persistenceRmse: 'RMSE of persistence',
    mae: 'MAE',
    r2: 'R²',
    concordance: 'Concordance',
    dice: 'Dice',
    iou: 'IoU',
    loss: 'Loss',
    trainLoss: 'Training loss',
    logLikelihood: 'Log-likelihood',
    passAt1: 'Pass@1',
    serverPassAt1: "Server's pass@1",
    reward: 'Reward',
    rewardAccuracy: 'Preference accuracy',
    rewardMargin: 'Reward margin',
    entropy: 'Entropy',
    responseTokens: 'Tokens in a response',
    staleness: 'Staleness',
    intentAccuracy: 'Intent accuracy',
    routeAccuracy: 'Routing accuracy',
    score: 'Score',
    mrr: 'MRR',
    epsilon: 'Epsilon',
    noiseMultiplier: 'Noise multiplier',
    clipNorm: 'Clip norm',
    iterations: 'Iterations',
    examples: 'Test rows',
    testRows: 'Test rows',
    trainRows: 'Training rows',
    validationRows: 'Validation rows',
  }),
);

/** The ranking metrics whose names end in a cutoff, as `ndcg10` does. */
const CUTOFF_LABELS = new Map(Object.entries({ ndcg: 'nDCG', hr: 'HR', hits: 'Hits', recall: 'Recall', map: 'MAP' }));

/** A metric's name for people. One that Covey does not know stays as it was reported. */
export function labelMetric(name: string): string {
  const known = LABELS.get(name);
  if (known) return known;
  const [, family, cutoff] = /^([a-z]+)(\d+)$/.exec(name) ?? [];
  if (CUTOFF_LABELS.has(family)) return `${CUTOFF_LABELS.get(family)}@${cutoff}`;
  const plainName = toPlainMetricName(name);
  if (plainName !== name) return `${labelMetric(plainName)}, validation`;
  const pooledName = name.replace(/Mean$/, '');
  return LABELS.has(pooledName) ? `${labelMetric(pooledName)}, mean over sites` : name;
}

/** The words of `valLoss`, `val_loss` or `NDCG@10`, in lower case. */
const splitWords = (name: string) =>
  name
    .replace(/(?<=[a-z\d])(?=[A-Z][a-z\d])/g, ' ')
    .toLowerCase()
    .split(/[^a-z\d]+/);

const LOWER_IS_BETTER = /^(loss|r?mse|mae|mape|brier|error|spread|perplexity|ppl|wer|cer|violation\d*)$/;
const HIGHER_IS_BETTER =
  /^(acc|accuracy|f1|auc|auroc|precision|sensitivity|specificity|r2|concordance|dice|m?iou|likelihood|pass|reward|score|mrr|bleu|rouge\w?|(ndcg|hr|hits|recall|map)\d*)$/;

/** Which way a metric improves, if its name says so. */
export function findBetterDirection(name: string): 'higher' | 'lower' | undefined {
  const words = splitWords(name);
  if (words.some((word) => LOWER_IS_BETTER.test(word))) return 'lower';
  return words.some((word) => HIGHER_IS_BETTER.test(word)) ? 'higher' : undefined;
}

const BOOKKEEPING = /^(examples|\w+Rows|bytes(Up|Down)|epsilon|noiseMultiplier|clipNorm|clippedValues|iterations)$/;

/** Whether a metric counts rows, bytes or privacy, and so says nothing of how good the model is. */
export const isBookkeepingMetric = (name: string) => BOOKKEEPING.test(name);

/** Whether a metric only qualifies one of `names`: it bounds its interval, or is its standard error. */
export function isUncertaintyMetric(name: string, names: readonly string[]): boolean {
  const qualified = name.replace(/(Low|High|Error)$/, '');
  return qualified !== name && names.includes(qualified);
}

const NORMAL_QUANTILE_95 = 1.96;

/** A metric's 95% confidence interval, from its bounds or from its standard error. */
export function findInterval(metrics: Readonly<Record<string, number>>, name: string): [number, number] | undefined {
  if (`${name}Low` in metrics && `${name}High` in metrics) return [metrics[`${name}Low`], metrics[`${name}High`]];
  if (!(`${name}Error` in metrics)) return undefined;
  const margin = NORMAL_QUANTILE_95 * metrics[`${name}Error`];
  return [metrics[name] - margin, metrics[name] + margin];
}

/** Three decimals for the usual scores, and four significant digits for a value of any other size. */
export function formatNumber(value: number): string {
  const size = Math.abs(value);
  if (size >= 1e9 || (size > 0 && size < 1e-4)) return value.toExponential(2);
  if (Number.isInteger(value) || size >= 1000) return Math.round(value).toLocaleString('en');
  return size >= 0.01 && size < 1 ? value.toFixed(3) : value.toPrecision(size < 1 ? 3 : 4);
}

export const isPercentMetric = (name: string) => formatMetric(name, 0).endsWith('%');

export function formatScore(name: string, value: number | undefined): string {
  if (value === undefined) return '–';
  // An external model may give its accuracy in percent already.
  return isPercentMetric(name) && Math.abs(value) <= 1 ? formatMetric(name, value) : formatNumber(value);
}
