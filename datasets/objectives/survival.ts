import { range } from '../../shared/math.js';
import { SettingError } from '../../shared/settings.js';
import { BATCH } from '../symbolic-batch-size.js';
import { normalizeColumnName } from '../tables/cells.js';
import { createConcordanceScorer } from './concordance.js';
import type { FollowUp } from './encoded-labels.js';
import type { LabelOptions } from './label-inputs.js';
import type { CensoredLabelReader, SupervisedObjective } from './objective.js';

/** A label is the time, with a plus after it if the row was censored then, as survival tables print it. */
const censoredLabels: CensoredLabelReader = {
  format: (time, isEvent) => (isEvent ? String(time) : `${time}+`),
  readTime: Number.parseFloat,
};

function checkOptions({ time, event, label, labels, window }: LabelOptions): void {
  if (!time)
    throw new SettingError(['data', 'time'], 'name the column that has the time to the event or to censoring.');
  if (!event)
    throw new SettingError(['data', 'event'], 'name the column that has 1 for an event and 0 for a censored row.');
  if (normalizeColumnName(time) === normalizeColumnName(event))
    throw new SettingError(['data', 'event'], 'it must be another column than data.time.');
  const isOtherLabel = label !== undefined && normalizeColumnName(String(label)) !== normalizeColumnName(time);
  if (isOtherLabel || labels)
    throw new SettingError(
      ['data', labels ? 'labels' : 'label'],
      'data.time and data.event take its place. Remove it.',
    );
  if (window) throw new SettingError(['data', 'window'], 'it does not go with data.time. Remove one of the two.');
}

/** Cox's negative log partial likelihood, with Breslow's rule for ties. */
function computePartialLoss(logRisks: ArrayLike<number>, { times, events }: FollowUp): number {
  const latestFirst = range(times.length).sort((a, b) => times[b] - times[a]);
  let logTotalRisk = -Infinity;
  let added = 0;
  let loss = 0;
  for (const row of latestFirst) {
    for (; times[latestFirst[added]] >= times[row]; added++) {
      const logRisk = logRisks[latestFirst[added]];
      logTotalRisk = Math.max(logTotalRisk, logRisk) + Math.log1p(Math.exp(-Math.abs(logTotalRisk - logRisk)));
    }
    if (events[row]) loss += logTotalRisk - logRisks[row];
  }
  return loss;
}

/** Each row has a time at which it had an event or was censored. The model's one output is its log relative hazard. */
export const survival: SupervisedObjective<'survival'> = {
  name: 'survival',
  labelType: 'float32',
  hasAccuracy: false,
  describe: () => 'survival analysis',
  countOutputs: () => 1,
  hasExclusiveClasses: false,

  dataKeys: ['time', 'event'],
  checkOptions,
  censoredLabels,
  suggestedSettings: { method: 'cox' },

  createLabelCheck: () => (label) =>
    censoredLabels.readTime(label) >= 0 ? undefined : `its label "${label}" is not a time`,
  encodeLabels({ labels }) {
    const times = Float64Array.from(labels, (label) => censoredLabels.readTime(label) || 0);
    const events = Uint8Array.from(labels, (label) => Number(!label.endsWith('+')));
    return { labels: Float32Array.from(times), followUp: { times, events } };
  },

  score: ({ shape: [rows], data }, { followUp }) => ({ loss: computePartialLoss(data, followUp as FollowUp) / rows }),
  createScorer: createConcordanceScorer,
  testSumsDisclosure:
    'Evaluation sends counts of the test rows by time, event and predicted risk, in bins so narrow that most hold one row or none. Without secure aggregation, a site with fewer than data.minCount test rows withholds them.',

  activate: (logRisks) => logRisks.exp(),
  decode: ([risk]) => ({ risk: Number(risk.toPrecision(7)) }),
  outputNames: ['risk'],
  addOnnxOutputs(onnx, risks, [name]) {
    onnx.output(name, onnx.reshape(risks, [BATCH]), 'float32', [BATCH]);
  },
};
