import type { ScoreTables as Tables } from '../../datasets/objectives/test-sums.js';
import type { RunReport } from '../../federation/report.js';
import { listCalibrationRows, listConfusionRows } from '../../federation/score-tables.js';
import { total } from '../../shared/math.js';
import { Card } from '../components/card.js';
import { Chart } from '../components/chart.js';
import { CsvButton } from '../components/download.js';
import type { ChartData, Point } from '../components/plot.js';
import { nameColumn, numberColumn, Table } from '../components/table.js';

const formatRate = (rate: number) => `${Math.round(100 * rate)}%`;

/** A chart of one rate against another, beside the diagonal. */
function buildRateChart(title: string, xLabel: string, yLabel: string, points: readonly Point[], diagonal: string) {
  // The diagonal has a point at each x of the curve, and ends with it, so that the legend reads both at one x.
  const xs = [...new Set([0, ...points.map(([x]) => x)])];
  return {
    title,
    formatValue: formatRate,
    range: [0, 1],
    // The plot would drop an upright piece at its very edge.
    xAxis: { label: xLabel, format: formatRate, range: [-0.005, 1.005] },
    lines: [
      { label: yLabel, points },
      { label: diagonal, points: xs.map((x) => [x, x]), dashed: true, colour: 7 },
    ],
  } satisfies ChartData;
}

function ConfusionMatrix({ confusion }: Pick<Required<Tables>, 'confusion'>) {
  const { classes, counts } = confusion;
  const rows = counts.map((predictions, label) => [
    classes[label],
    ...predictions.map((count, predicted) => (
      <span
        class={`heat ${predicted === label ? 'series-0' : 'series-1'}`}
        style={{ '--fraction': count / (total(predictions) || 1) }}
      >
        {count.toLocaleString('en')}
      </span>
    )),
  ]);
  return (
    <Card title="Confusion matrix" aside={<CsvButton fileName="confusion.csv" rows={listConfusionRows(confusion)} />}>
      <div class="confusion">
        <Table label="Confusion matrix" columns={[nameColumn('Label'), ...classes.map(numberColumn)]} rows={rows} />
      </div>
      <p class="muted small">Each row counts the test rows with one label, by the class that was predicted.</p>
    </Card>
  );
}

function RocCurve({ roc: { positive, points } }: Pick<Required<Tables>, 'roc'>) {
  const rows = [['false positive rate', 'true positive rate'], ...points.map((point) => point.map(String))];
  return (
    <Card title="ROC curve" aside={<CsvButton fileName="roc.csv" rows={rows} />}>
      <Chart chart={buildRateChart('ROC curve', 'false positives', 'true positives', points, 'chance')} />
      <p class="muted small">
        At each threshold, how many rows labelled “{positive}” are found (up), and how many others are mistaken for them
        (across).
      </p>
    </Card>
  );
}

function CalibrationCurve({ calibration, roc }: Pick<Required<Tables>, 'calibration'> & Tables) {
  const points = calibration.map(({ predicted, observed }): Point => [predicted, observed]);
  return (
    <Card title="Calibration" aside={<CsvButton fileName="calibration.csv" rows={listCalibrationRows(calibration)} />}>
      <Chart chart={buildRateChart('Calibration', 'predicted', 'observed', points, 'ideal')} />
      <p class="muted small">
        The model's probability{roc && ` of “${roc.positive}”`} (across), and how often it came true (up). A point may
        stand for very few rows: the CSV file has their number.
      </p>
    </Card>
  );
}

export function ScoreTables({ report }: { readonly report: Pick<RunReport, 'tables'> }) {
  const { confusion, roc, calibration } = report.tables ?? {};
  return (
    <div class="columns">
      {roc && <RocCurve roc={roc} />}
      {calibration && <CalibrationCurve calibration={calibration} roc={roc} />}
      {confusion && <ConfusionMatrix confusion={confusion} />}
    </div>
  );
}
