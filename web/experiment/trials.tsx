import { buildTrialTable, createValueFormatter, type ExperimentSummary } from '../../federation/experiment-summary.js';
import { Card } from '../components/card.js';
import { CsvButton } from '../components/download.js';
import { nameColumn, numberColumn, Table } from '../components/table.js';

/** Each trial's values, and its run folder or the reason why it failed. */
export function Trials({ summary }: { readonly summary: ExperimentSummary }) {
  const { trials, metrics, cells } = summary;
  const formatValue = createValueFormatter(summary);
  const columns = [nameColumn('Arm'), numberColumn('Seed'), ...metrics.map(numberColumn), nameColumn('Run')];
  const failedFirst = trials.toSorted((a, b) => Number(!a.failure) - Number(!b.failure));
  const rows = failedFirst.map(({ cell, arm, seed, values, run, failure }) => [
    cells.length > 1 ? `${cell}: ${arm}` : arm,
    seed,
    ...metrics.map((metric) => (values[metric] === undefined ? '–' : formatValue(metric, values[metric]))),
    failure ? `Failed: ${failure}` : `trials/${run}`,
  ]);
  return (
    <Card title="Trials" aside={<CsvButton fileName="trials.csv" rows={buildTrialTable(summary)} />}>
      <Table label="Trials" columns={columns} rows={rows} />
    </Card>
  );
}
