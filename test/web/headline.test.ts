import { describe, expect, test } from 'vitest';
import { findBetterDirection, formatScore, labelMetric } from '../../federation/metrics/descriptions.js';
import { chooseHeadlineMetric, findHeadline } from '../../federation/metrics/headline.js';
import { buildCurves } from '../../web/run/curves.js';

const withValues = (names) => Object.fromEntries(names.split(' ').map((name) => [name, 0.5]));
const toHistory = (...rounds) => rounds.map((metrics, i) => ({ round: i + 1, metrics, clientMetrics: {} }));

describe.each([
  ['a classifier', 'trainLoss accuracy accuracyLow accuracyHigh loss macroF1 auc testRows', 'accuracy', 'Accuracy'],
  ['a regression', 'trainLoss rmse loss mae r2 testRows', 'rmse', 'RMSE'],
  ['a survival model', 'trainRows logLikelihood concordance testRows', 'concordance', 'Concordance'],
  ['a segmentation', 'trainLoss accuracy dice iou loss', 'dice', 'Dice'],
  ['several labels', 'trainLoss accuracy loss microF1 macroF1 auc', 'microF1', 'Micro F1'],
  ['reinforcement learning', 'reward rollouts entropy passAt1 passAt1.a', 'passAt1', 'Pass@1'],
  ['preferences', 'trainLoss rewardAccuracy loss rewardMargin', 'rewardAccuracy', 'Preference accuracy'],
  ['a recommender', 'trainLoss auc mrr ndcg5 ndcg10', 'ndcg10', 'nDCG@10'],
  ['a knowledge graph', 'trainLoss mrr hits1 hits10 recurrenceMrr', 'mrr', 'MRR'],
  ['an external model', 'trainLoss loss val_f1 examples', 'val_f1', 'val_f1'],
  ['a plugin with a name of its own', 'trainLoss epsilon fidelity fidelityError', 'fidelity', 'fidelity'],
  ['a private run with no scores', 'trainLoss epsilon noiseMultiplier', 'trainLoss', 'Loss'],
])('%s', (_, names, headline, firstChart) => {
  const metrics = withValues(names);

  test('has its own headline', () => expect(chooseHeadlineMetric(metrics)).toBe(headline));

  test('has that curve first', () => expect(buildCurves({ history: toHistory(metrics) })[0].title).toBe(firstChart));
});

test('a rare class makes AUC the headline', () => {
  const confusion = {
    classes: ['no', 'yes'],
    counts: [
      [95, 0],
      [5, 0],
    ],
  };
  expect(chooseHeadlineMetric(withValues('accuracy auc'), { tables: { confusion } })).toBe('auc');
});

test("the job's own choice comes first, if the run reports it", () => {
  expect(chooseHeadlineMetric(withValues('accuracy loss'), { preferredMetrics: ['passAt1', 'loss'] })).toBe('loss');
});

test('the headline is from the last round that was scored, or from the one that was kept', () => {
  const history = toHistory({ accuracy: 0.9 }, { accuracy: 0.8, accuracyMean: 0.8 }, { trainLoss: 1 });
  expect(findHeadline({ history })).toMatchObject({ value: 0.8, round: 2, isMeanOverSites: true });
  expect(findHeadline({ history, kept: history[0] })).toMatchObject({ value: 0.9, round: 1, isMeanOverSites: false });
});

test.each([
  ['val_loss', 'lower'],
  ['persistenceRmse', 'lower'],
  ['calibrationError', 'lower'],
  ['mAP', 'higher'],
  ['passAt1', 'higher'],
  ['macroF1', 'higher'],
  ['macroF1Mean', 'higher'],
  ['ndcg10', 'higher'],
  ['fidelity', undefined],
])('the direction of %s is %s', (name, direction) => expect(findBetterDirection(name)).toBe(direction));

test('a name that every object has is still only a name', () => {
  expect(labelMetric('constructor')).toBe('constructor');
});

test.each([
  ['accuracy', 0.9123, '91.2%'],
  ['accuracy', 91.23, '91.23'],
  ['auc', 0.9, '0.900'],
  ['rmse', 51234.5, '51,235'],
  ['loss', 0.00001234, '1.23e-5'],
])('%s of %d reads as %s', (name, value, text) => expect(formatScore(name, value)).toBe(text));
