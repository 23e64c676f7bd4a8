import {
  buildDifferenceTable,
  buildScoreTable,
  describeDifferences,
  describeScores,
  type ExperimentSummary,
  hasComparisons,
} from '../../federation/experiment-summary.js';
import { pluralize } from '../../shared/format.js';
import { Card } from '../components/card.js';
import { Notice } from '../components/notice.js';
import { mountPage, Page, readEmbeddedData } from '../components/page.js';
import { nameColumn, numberColumn, Table } from '../components/table.js';
import { Curves } from './curves.js';
import { FailedTrials, Trials } from './trials.js';

interface ResultsProps {
  readonly title: string;
  readonly caption: string;
  /** What the first column holds. */
  readonly rowLabel: string;
  readonly table: string[][];
}

const Results = ({ title, caption, rowLabel, table: [[, ...headers], ...rows] }: ResultsProps) => (
  <Card title={title}>
    <p class="muted">{caption}</p>
    <Table
      label={title}
      columns={[nameColumn(rowLabel), ...headers.map(numberColumn)]}
      rows={rows.map((row) => row.map((entry) => entry || '–'))}
    />
  </Card>
);

function ExperimentPage({ summary }: { readonly summary: ExperimentSummary }) {
  const { title, trials, seeds, cells, warnings } = summary;
  const failedCount = trials.filter(({ failure }) => failure).length;
  const size = [
    pluralize(cells[0].arms.length, 'arm'),
    ...(cells.length > 1 ? [pluralize(cells.length, 'cell')] : []),
    pluralize(seeds.length, 'seed'),
  ];
  return (
    <Page title={title} banner="Experiment">
      <section class="stack tight">
        <h1>{title || 'Experiment'}</h1>
        <p class="muted">{size.join(' × ')}</p>
        {failedCount > 0 && (
          <Notice tone="bad" title={`${failedCount} of ${pluralize(trials.length, 'trial')} failed`}>
            The tables and curves leave them out. The reasons are at the end of this page.
          </Notice>
        )}
        {warnings.map((warning) => (
          <Notice tone="warn">{warning}</Notice>
        ))}
      </section>
      <Results title="Results" caption={describeScores(summary)} rowLabel="Arm" table={buildScoreTable(summary)} />
      {hasComparisons(summary) && (
        <Results
          title="Paired differences"
          caption={describeDifferences(summary)}
          rowLabel="Arms"
          table={buildDifferenceTable(summary)}
        />
      )}
      <Curves summary={summary} />
      <Trials summary={summary} />
      {failedCount > 0 && <FailedTrials summary={summary} />}
    </Page>
  );
}

mountPage(<ExperimentPage summary={readEmbeddedData<ExperimentSummary>()} />);
