import type { RunReport } from '../../federation/report.js';
import { listCalibrationRows, listConfusionRows } from '../../federation/score-tables.js';
import { Card } from '../components/card.js';
import { CsvButton } from '../components/download.js';
import { numberColumn, Table } from '../components/table.js';

function ScoreTable({ title, fileName, rows }: { title: string; fileName: string; rows: string[][] }) {
  const [[corner, ...head], ...body] = rows;
  return (
    <Card title={title} aside={<CsvButton fileName={fileName} rows={rows} />}>
      <Table label={title} columns={[corner, ...head.map(numberColumn)]} rows={body} />
    </Card>
  );
}

export function ScoreTables({ report }: { readonly report: RunReport }) {
  const { confusion, calibration } = report.tables ?? {};
  return (
    <div class="columns">
      {confusion && (
        <ScoreTable title="Confusion matrix" fileName="confusion.csv" rows={listConfusionRows(confusion)} />
      )}
      {calibration && (
        <ScoreTable title="Calibration" fileName="calibration.csv" rows={listCalibrationRows(calibration)} />
      )}
    </div>
  );
}
