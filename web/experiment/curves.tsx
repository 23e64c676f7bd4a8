import { createValueFormatter, type ExperimentSummary } from '../../federation/experiment-summary.js';
import { labelMetric } from '../../federation/metrics/descriptions.js';
import { Card } from '../components/card.js';
import { Chart, type ChartData } from '../components/chart.js';

/** A chart for each metric in each cell, with a line for each arm. An arm has the same colour in all of them. */
function buildCharts(summary: ExperimentSummary): ChartData[] {
  const { cells } = summary;
  const formatValue = createValueFormatter(summary);
  const charts = Object.keys(cells[0].arms[0].curves).flatMap((metric) =>
    cells.map((cell) => ({
      title: cells.length > 1 ? `${labelMetric(metric)}: ${cell.name}` : labelMetric(metric),
      lines: cell.arms
        .map(({ name, curves }, colour) => ({ label: name, points: curves[metric], colour }))
        .filter(({ points }) => points.length > 0),
      formatValue: (value: number) => formatValue(metric, value),
    })),
  );
  return charts.filter(({ lines }) => lines.length > 0);
}

export const Curves = ({ summary }: { readonly summary: ExperimentSummary }) => (
  <div class="columns">
    {buildCharts(summary).map((chart) => (
      <Card title={chart.title} aside={summary.seeds.length > 1 && 'mean over seeds'}>
        <Chart chart={chart} />
      </Card>
    ))}
  </div>
);
