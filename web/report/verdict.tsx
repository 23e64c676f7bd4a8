import type { Baseline, FinalReport } from '../../federation/final-report.js';
import { findBetterDirection, formatScore, labelMetric } from '../../federation/metrics/descriptions.js';
import { collectLatestMetrics, findHeadline, isMeanOverSites } from '../../federation/metrics/headline.js';
import { Card } from '../components/card.js';
import { Notice, type Tone } from '../components/notice.js';
import { Bars, type LabelledBar } from './bars.js';
import { type Comparison, compareRuns, labelRuns } from './comparison.js';
import { listReferences } from './references.js';

const QUESTION = 'Did federating help?';
/** These methods do not train a model together, so nobody asks whether that helped. */
const UNFEDERATED_METHODS = ['local', 'central', 'evaluate', 'stats'];
/** `local` learns from labels, and not from rewards or preferences. */
const METRICS_THAT_LOCAL_LACKS = ['passAt1', 'serverPassAt1', 'reward', 'rewardAccuracy'];
const BASELINE_MEANINGS = new Map([
  ['local', 'each site alone'],
  ['central', 'all data in one place'],
]);

const haveSameKindOfModel = (report: FinalReport, baseline: Baseline) =>
  report.hasMethodsModel || baseline.hasMethodsModel
    ? report.method === baseline.method
    : report.settings['model.name'] === baseline.settings['model.name'];

const describeMethod = (label: string) =>
  BASELINE_MEANINGS.has(label) ? `${BASELINE_MEANINGS.get(label)} (${label})` : label;

/** The run's score, above those that it is held against. */
function ScoreBars({ report, metric, others }: { report: FinalReport; metric: string; others: LabelledBar[] }) {
  const metrics = collectLatestMetrics(report);
  const isOnSameRows = report.hasSharedTestSet || !isMeanOverSites(metrics, metric);
  const references = isOnSameRows ? listReferences(metric, metrics, report.tables) : [];
  const label = report.baseline ? labelRuns(report, report.baseline).run : report.method;
  const bars = [
    { label: describeMethod(label), value: metrics[metric], text: formatScore(metric, metrics[metric]) },
    ...others,
    ...references.map((each) => ({ ...each, text: formatScore(metric, each.value), tone: 'series-7' })),
  ];
  if (bars.length === 1) return null;
  const direction = findBetterDirection(metric);
  return (
    <div class="stack tight">
      <h3>
        {labelMetric(metric)} {direction && <span class="muted">({direction} is better)</span>}
      </h3>
      <Bars bars={bars} max={direction === 'higher' && bars.every(({ value }) => value <= 1) ? 1 : undefined} />
    </div>
  );
}

function chooseAnswer(baseline: Baseline, comparison: Comparison, isAlone: boolean): { title: string; tone?: Tone } {
  const { outcome, isWithinMargin } = comparison;
  if (baseline.mismatch) return { title: 'These two runs may not be comparable.', tone: 'warn' };
  if (outcome === 'equal') return { title: 'The two scored the same.' };
  if (outcome === 'unknown') return { title: "The metric's name does not say which score is the better." };
  if (isWithinMargin) return { title: 'The difference is too small to tell.' };
  if (outcome === 'better')
    return { title: isAlone ? 'Yes. Training together beat training alone.' : 'This run did better.', tone: 'good' };
  return { title: isAlone ? 'No. The sites did better alone.' : 'The baseline did better.', tone: 'warn' };
}

function listCaveats(report: FinalReport, baseline: Baseline, { isWithinMargin }: Comparison): string[] {
  return [
    isWithinMargin && !baseline.mismatch && 'They differ by less than the margin of a 95% confidence interval.',
    isWithinMargin === undefined && 'These scores have no confidence interval, so a small difference may be chance.',
    !haveSameKindOfModel(report, baseline) &&
      'The two train different kinds of model, which may explain the difference.',
    report.state !== 'finished' && 'This run did not finish.',
    baseline.state !== 'finished' && `The baseline did not finish: its scores are from round ${baseline.round}.`,
    'Each was run once, and another seed gives other scores.',
  ].filter((caveat) => typeof caveat === 'string');
}

function BaselineVerdict({ report, baseline }: { readonly report: FinalReport; readonly baseline: Baseline }) {
  const labels = labelRuns(report, baseline);
  const isAlone =
    baseline.method === 'local' &&
    haveSameKindOfModel(report, baseline) &&
    !UNFEDERATED_METHODS.includes(report.method);
  const title = isAlone ? QUESTION : `How does it compare with ${labels.baseline}?`;
  const comparison = compareRuns(report, baseline);
  if (!comparison)
    return (
      <Card title={title}>
        <Notice title="The two runs cannot be compared.">They have no test metric in common.</Notice>
      </Card>
    );
  const { metric, value, baselineValue } = comparison;
  const text = formatScore(metric, baselineValue);
  const baselineBar = { label: describeMethod(labels.baseline), value: baselineValue, text, tone: 'series-1' };
  return (
    <Card title={title}>
      <Notice {...chooseAnswer(baseline, comparison, isAlone)}>
        {labelMetric(metric)}: {formatScore(metric, value)} with {labels.run}, and {text} with {baselineBar.label}.
        {baseline.mismatch && ` They may not have the same test rows, since ${baseline.mismatch}.`}
      </Notice>
      <ScoreBars report={report} metric={metric} others={[baselineBar]} />
      <p class="muted small">{listCaveats(report, baseline, comparison).join(' ')}</p>
    </Card>
  );
}

function BaselineAdvice({ report, metric }: { readonly report: FinalReport; readonly metric: string }) {
  const { isSimulation, hasMethodsModel, isRunBySites } = report;
  const compare = (
    <code>
      covey report THIS_RUN <span class="unbroken">--baseline</span> THAT_RUN
    </code>
  );
  if (hasMethodsModel || isRunBySites || METRICS_THAT_LOCAL_LACKS.includes(metric))
    return <>Run the job with one site alone. Then {compare} puts the two side by side.</>;
  if (isSimulation)
    return (
      <>
        Repeat its command with <code class="unbroken">--baseline local</code>, which also trains each site alone.
      </>
    );
  return (
    <>
      Run the job again with <code class="unbroken">method: local</code>, which trains each site alone. Then {compare}{' '}
      puts the two side by side.
    </>
  );
}

/** Says whether the run beat its baseline, and how it stands against rules that need no training. */
export function Verdict({ report }: { readonly report: FinalReport }) {
  if (report.baseline) return <BaselineVerdict report={report} baseline={report.baseline} />;
  const headline = findHeadline(report);
  if (!headline || UNFEDERATED_METHODS.includes(report.method)) return null;
  return (
    <Card title={QUESTION}>
      <Notice title="This run has no baseline, so it cannot say.">
        <BaselineAdvice report={report} metric={headline.name} />
      </Notice>
      <ScoreBars report={report} metric={headline.name} others={[]} />
    </Card>
  );
}
