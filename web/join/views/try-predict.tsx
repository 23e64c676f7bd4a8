import type { Client, FilePredictions, ModelDescription, Prediction } from '../../../client/sdk/types.js';
import { formatNumber } from '../../../federation/metrics/descriptions.js';
import { pluralize } from '../../../shared/format.js';
import { downloadFile } from '../../components/download.js';
import { Notice } from '../../components/notice.js';
import { nameColumn, numberColumn, Table } from '../../components/table.js';
import { BYTE_ORDER_MARK } from '../template.js';
import type { ChosenData } from '../visit-store.js';
import { Picker, Warnings } from './parts.js';
import { useAction } from './use-action.js';

export interface TryProps {
  readonly model: ModelDescription;
  getClient(): Client;
}

/** A table of more columns than this is easier to give as a file. */
const MAX_FORM_FIELDS = 24;
const SHOWN_ROWS = 10;
const FAILURE = 'The model could not use that';

function formatPrediction({ label, value, labels, risk }: Prediction): string {
  if (value !== undefined) return formatNumber(value);
  if (risk !== undefined) return `${formatNumber(risk)} times the average risk`;
  return label ?? (labels?.join(', ') || 'none of the labels');
}

const formatProbability = ({ probability }: Prediction) =>
  probability === undefined ? '' : `${(100 * probability).toFixed(1)}%`;

function RowForm({ model: { columns = [], label }, getClient }: TryProps) {
  const { run, result, feedback } = useAction<Prediction>(FAILURE);
  function predict(event: SubmitEvent): void {
    event.preventDefault();
    const cells = new FormData(event.currentTarget as HTMLFormElement).getAll('cell') as string[];
    const parseCell = (cell: string, type?: string) => (type === 'number' ? Number(cell) : cell);
    const row = Object.fromEntries(
      columns.map(({ name, type }, i) => [name, cells[i] ? parseCell(cells[i], type) : null]),
    );
    void run(async () => (await getClient().predict([row]))[0]);
  }
  return (
    <form class="stack" aria-label="Try one example" onSubmit={predict}>
      <div class="fields">
        {columns.map(({ name, type, values }) => (
          // biome-ignore lint/a11y/noLabelWithoutControl: the control is one of the two below.
          <label class="field">
            <bdi>{name}</bdi>
            {values ? (
              <select name="cell">
                <option value="">Not known</option>
                {values.map((value) => (
                  <option value={value}>{value}</option>
                ))}
              </select>
            ) : (
              <input name="cell" step="any" {...{ type: type as 'text' }} />
            )}
          </label>
        ))}
      </div>
      <div class="row">
        <button type="submit" class="primary">
          Predict
        </button>
        <span class="muted small">Leave out what you do not know.</span>
      </div>
      <div id="prediction" role="status">
        {feedback}
        {result && (
          <Notice tone="busy" title={label ? `Predicted ${label}` : 'Prediction'}>
            <bdi class="answer">{formatPrediction(result)}</bdi>
            {result.probability !== undefined && `, with a probability of ${formatProbability(result)}`}
          </Notice>
        )}
      </div>
    </form>
  );
}

function PredictionTable({ predictions, csv, warnings }: FilePredictions) {
  const [{ file, probability }] = predictions;
  const hasProbability = probability !== undefined;
  const rows = predictions
    .slice(0, SHOWN_ROWS)
    .map((prediction, i) => [
      prediction.file ?? ([prediction.entity, prediction.lastStepTime].filter(Boolean).join(', ') || i + 1),
      formatPrediction(prediction),
      ...(hasProbability ? [formatProbability(prediction)] : []),
    ]);
  const columns = [
    file ? nameColumn('Image') : 'Row',
    nameColumn('Prediction'),
    ...(hasProbability ? [numberColumn('Probability')] : []),
  ];
  return (
    <>
      <Warnings warnings={warnings} />
      <Table label="Predictions" columns={columns} rows={rows} />
      <div class="row">
        <button
          type="button"
          onClick={() => downloadFile('predictions.csv', new Blob([BYTE_ORDER_MARK, csv], { type: 'text/csv' }))}
        >
          Download {pluralize(predictions.length, 'prediction')}
        </button>
      </div>
    </>
  );
}

export function TryPredict({ model, getClient }: TryProps) {
  const { run, result, feedback } = useAction<FilePredictions>(FAILURE);
  const hasForm = model.input === 'table' && (model.columns?.length ?? 0) <= MAX_FORM_FIELDS;
  const predictFile = (data: ChosenData) => run(() => getClient().predictFile(data), data.name);
  const takesImages = model.input === 'images';
  return (
    <>
      {hasForm && <RowForm model={model} getClient={getClient} />}
      <div class="row">
        <Picker id="new-data" picks={takesImages ? 'images' : 'file'} primary={!hasForm} onPick={predictFile}>
          {takesImages ? 'Try it on images' : 'Try it on a file'}
        </Picker>
        {!takesImages && <span class="muted small">It needs the same columns, without the one to predict.</span>}
      </div>
      <div role="status">
        {feedback}
        {result && <span class="visually-hidden">The predictions are ready.</span>}
      </div>
      {result && <PredictionTable {...result} />}
    </>
  );
}
