import {
  buildTrialTable,
  createValueFormatter,
  type ExperimentSummary,
  type TrialSummary,
} from '../../federation/experiment-summary.js';
import { Card } from '../components/card.js';
import { CsvButton } from '../components/download.js';
import { Notice } from '../components/notice.js';
import { nameColumn, numberColumn, Table } from '../components/table.js';

const labelTrial = ({ cells }: ExperimentSummary, { cell, arm }: TrialSummary) =>
  cells.length > 1 ? `${cell}: ${arm}` : arm;

/** Each trial's values, and its run folder. */
export function Trials({ summary }: { readonly summary: ExperimentSummary }) {
  const { trials, metrics } = summary;
  const formatValue = createValueFormatter(summary);
  const columns = [nameColumn('Arm'), numberColumn('Seed'), ...metrics.map(numberColumn), 'Run folder'];
  const rows = trials.map((trial) => [
    labelTrial(summary, trial),
    trial.seed,
    ...metrics.map((metric) => (trial.values[metric] === undefined ? '–' : formatValue(metric, trial.values[metric]))),
    `trials/${trial.run}`,
  ]);
  return (
    <Card title="Trials" aside={<CsvButton fileName="trials.csv" rows={buildTrialTable(summary)} />}>
      <Table label="Trials" columns={columns} rows={rows} />
    </Card>
  );
}

export const FailedTrials = ({ summary }: { readonly summary: ExperimentSummary }) => (
  <Card title="Failed trials">
    {summary.trials
      .filter(({ failure }) => failure)
      .map((trial) => (
        <Notice title={`${labelTrial(summary, trial)}, seed ${trial.seed}`}>{trial.failure}</Notice>
      ))}
  </Card>
);
