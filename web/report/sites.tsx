import type { ComponentChildren } from 'preact';
import type { FinalReport, SiteResult } from '../../federation/final-report.js';
import { formatNumber, formatScore, isPercentMetric, labelMetric } from '../../federation/metrics/descriptions.js';
import { formatNameList, pluralize } from '../../shared/format.js';
import { Card } from '../components/card.js';
import { CsvButton } from '../components/download.js';
import { StatusPill } from '../components/status-pill.js';
import { nameColumn, numberColumn, Table } from '../components/table.js';
import { compareSites, hasOneScoreForAll, labelRuns, type Outcome, type SiteComparison } from './comparison.js';
import { FactList } from './fact-list.js';

const MAX_ROWS = 200;
/** A list does not scroll in a box of its own, as a table does. */
const MAX_LISTED_SITES = 24;
const OUTCOME_TONES: Partial<Record<Outcome, string>> = { better: 'good', worse: 'bad' };

interface SiteColumn {
  readonly label: string;
  getValue(row: SiteComparison): number | undefined;
  format(value: number, row: SiteComparison): ComponentChildren;
}

function Change({ metric, change, outcome }: { metric: string; change: number; outcome?: Outcome }) {
  const size = Math.abs(change);
  const text = isPercentMetric(metric) && size <= 1 ? `${(100 * size).toFixed(1)} pt` : formatNumber(size);
  const tone = outcome && OUTCOME_TONES[outcome];
  return (
    <span class={`change ${tone ?? ''}`}>
      {change > 0 && '+'}
      {change < 0 && '−'}
      {text}
      {tone && <span class="visually-hidden">, {outcome}</span>}
    </span>
  );
}

function listComparedColumns(report: FinalReport, metric: string): SiteColumn[] {
  const format = (value: number) => formatScore(metric, value);
  if (!report.baseline) return [{ label: labelMetric(metric), getValue: ({ value }) => value, format }];
  const labels = labelRuns(report, report.baseline);
  const toHeading = (label: string) => (label === 'local' ? 'Alone' : `With ${label}`);
  return [
    {
      label: 'Change',
      getValue: ({ value, baselineValue }) =>
        value === undefined || baselineValue === undefined ? undefined : value - baselineValue,
      format: (change, { outcome }) => <Change metric={metric} change={change} outcome={outcome} />,
    },
    { label: toHeading(labels.baseline), getValue: ({ baselineValue }) => baselineValue, format },
    { label: toHeading(labels.run), getValue: ({ value }) => value, format },
  ];
}

/** The columns for which some site has a value. */
function listColumns(report: FinalReport, rows: readonly SiteComparison[], metric: string | undefined): SiteColumn[] {
  const count = (label: string, getValue: (site: SiteResult) => number | undefined): SiteColumn => ({
    label,
    getValue: ({ site }) => getValue(site),
    format: formatNumber,
  });
  const otherMetrics = new Set(report.sites.flatMap(({ scores }) => Object.keys(scores?.metrics ?? {})));
  for (const shown of [metric, 'examples']) otherMetrics.delete(shown as string);
  const scoredRounds = new Set(report.sites.flatMap(({ scores }) => scores?.round ?? []));
  return [
    ...(metric ? listComparedColumns(report, metric) : []),
    count('Training rows', ({ trainingRows }) => trainingRows),
    count('Test rows', ({ scores }) => scores?.metrics.examples),
    count('Rounds trained', ({ contributions }) => contributions),
    ...(scoredRounds.size > 1 ? [count('Scored in round', ({ scores }) => scores?.round)] : []),
    ...[...otherMetrics].map((name) => ({
      ...count(labelMetric(name), ({ scores }) => scores?.metrics[name]),
      format: (value: number) => formatScore(name, value),
    })),
  ].filter(({ getValue }) => rows.some((row) => getValue(row) !== undefined));
}

/** Says for how many sites the run beat its baseline, and names those for which it did not. */
function summarizeOutcomes(report: FinalReport, rows: readonly SiteComparison[], metric: string): string | undefined {
  const compared = rows.filter(({ outcome }) => outcome && outcome !== 'unknown');
  if (!report.baseline || compared.length === 0) return undefined;
  const listNames = (wanted: Outcome) =>
    compared.filter(({ outcome }) => outcome === wanted).map(({ site }) => site.name);
  const labels = labelRuns(report, report.baseline);
  const against = labels.baseline === 'local' ? 'alone' : `with ${labels.baseline}`;
  const worse = listNames('worse');
  const equal = listNames('equal');
  if (worse.length === compared.length && worse.length > 1)
    return `${labelMetric(metric)} is worse with ${labels.run} than ${against} for all ${worse.length} sites.`;
  return [
    `${labelMetric(metric)} is better with ${labels.run} than ${against} for ${listNames('better').length} of ${pluralize(compared.length, 'site')}.`,
    equal.length > 0 && `It is the same for ${equal.length}.`,
    worse.length > 0 && `It is worse for ${formatNameList(worse)}.`,
  ]
    .filter(Boolean)
    .join(' ');
}

/** Says what the scores are of, or why some are missing. */
function listNotes(report: FinalReport, hasScores: boolean): string[] {
  const { privacy, sites, siteCount, hasSharedTestSet, isSimulation } = report;
  const few = sites.filter(({ hasFewTestRows }) => hasFewTestRows).length;
  const isWithheld = privacy.dp !== undefined || privacy.secureAggregation;
  const remedy = isSimulation ? 'set evaluate.on to own' : 'leave server.data out';
  const isOnSharedTest = !isWithheld && hasSharedTestSet && (hasScores || hasOneScoreForAll(report, report));
  return [
    privacy.dp && "Under differential privacy, this report has no site's scores, rows or rounds.",
    !privacy.dp && isWithheld && "Under secure aggregation, this report has no site's scores or rows.",
    isOnSharedTest &&
      report.round > 0 &&
      `All sites are scored on one test set. To score each on rows of its own, ${remedy}.`,
    hasScores &&
      !hasSharedTestSet &&
      'Each site is scored on rows that it held out. With few test rows, a score may be chance.',
    few > 0 &&
      `${pluralize(few, 'site')} had fewer than ${pluralize(privacy.minCount, 'test row')}, too few for scores to be shown.`,
    sites.length > MAX_ROWS && `The table has ${MAX_ROWS} sites, and the CSV file has ${sites.length}.`,
    siteCount > sites.length && `Another ${siteCount - sites.length} are not in this report.`,
  ].filter((note) => typeof note === 'string');
}

/** With one column or none, a table would be mostly blank. */
function SiteTable({ columns, rows }: { columns: readonly SiteColumn[]; rows: readonly SiteComparison[] }) {
  if (columns.length === 0) return <p>{formatNameList(rows.map(({ site }) => site.name))}</p>;
  const wasIdle = ({ site }: SiteComparison) => Number(site.contributions === 0);
  const cells = rows
    .toSorted((a, b) => wasIdle(a) - wasIdle(b))
    .slice(0, MAX_ROWS)
    .map((row) => [
      row.site.isRevoked ? (
        <>
          {row.site.name} <StatusPill state="revoked" />
        </>
      ) : (
        row.site.name
      ),
      ...columns.map(({ getValue, format }) => {
        const value = getValue(row);
        return value === undefined ? '–' : format(value, row);
      }),
    ]);
  if (columns.length > 1 || rows.length > MAX_LISTED_SITES)
    return (
      <Table
        label="Sites"
        columns={[nameColumn('Site'), ...columns.map(({ label }) => numberColumn(label))]}
        rows={cells}
      />
    );
  return (
    <div>
      <h3>{columns[0].label}</h3>
      <FactList facts={cells.map(([name, value]) => [name, value])} />
    </div>
  );
}

export function Sites({ report }: { readonly report: FinalReport }) {
  if (report.sites.length === 0 || report.isPooled) return null;
  const { metric, rows = report.sites.map((site): SiteComparison => ({ site })) } = compareSites(report) ?? {};
  const columns = listColumns(report, rows, metric);
  const summary = metric && summarizeOutcomes(report, rows, metric);
  const csvRows = [
    ['Site', ...columns.map(({ label }) => label)],
    ...rows.map((row) => [row.site.name, ...columns.map(({ getValue }) => String(getValue(row) ?? ''))]),
  ];
  return (
    <Card title={summary ? 'For whom?' : 'Sites'} aside={<CsvButton fileName="sites.csv" rows={csvRows} />}>
      {summary && <p>{summary}</p>}
      <SiteTable columns={columns} rows={rows} />
      <p class="muted small">{listNotes(report, metric !== undefined).join(' ')}</p>
    </Card>
  );
}
