import type { DataRequest, RequestedColumn } from '../../../federation/invitation-preview.js';
import { Card } from '../../components/card.js';
import { downloadFile } from '../../components/download.js';
import { buildTemplate } from '../template.js';
import { Value, ValueList } from './parts.js';

const TYPE_NAMES = {
  number: 'A number',
  category: 'A category',
  text: 'Free text',
  date: 'A date, such as 2024-01-31',
};

function Column({
  column: { name, type, values, range, optional },
  isLabel,
}: {
  column: RequestedColumn;
  isLabel: boolean;
}) {
  return (
    <div>
      <dt>
        <bdi>{name}</bdi> {isLabel && <span class="pill busy">to predict</span>}
        {optional && <span class="pill">optional</span>}
      </dt>
      <dd>
        {values?.length ? (
          <>
            {isLabel ? 'One of' : 'Such as'} <ValueList values={values} />
          </>
        ) : (
          `${type ? TYPE_NAMES[type] : 'A value for each row'}${range ? `, from ${range[0]} to ${range[1]}` : ''}`
        )}
      </dd>
    </div>
  );
}

function TableRequest({ request: { columns, labelColumns, classes } }: { readonly request: DataRequest }) {
  return (
    <>
      <p>
        A table in CSV, Excel or JSON, with a row for each example and the names of the columns at the top.
        {!columns && ' The organiser has not fixed its columns, so use the ones that you have agreed on.'}
        {labelColumns.length === 0 && ' Put the column to predict last.'}
      </p>
      {(columns || labelColumns.length > 0) && (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard can scroll a box only if the box takes the focus.
        <section class="column-box" aria-label="Columns" tabIndex={0}>
          <dl class="column-list">
            {labelColumns.map((column) => (
              <Column column={column} isLabel />
            ))}
            {columns?.map((column) => (
              <Column column={column} isLabel={false} />
            ))}
          </dl>
        </section>
      )}
      {classes && labelColumns.length === 0 && (
        <p>
          Its values are <ValueList values={classes} />
        </p>
      )}
    </>
  );
}

function ImageRequest({ request: { classes, imageShape, resizesImages } }: { readonly request: DataRequest }) {
  const size = imageShape && `${imageShape[2]} × ${imageShape[1]} pixels`;
  return (
    <>
      <p>
        A folder of PNG, JPEG or WebP images. In it, put each image in a folder that is named after what it shows, as in{' '}
        <Value>{`images/${classes?.[0] ?? 'cat'}/1.png`}</Value>.{' '}
        {size && (resizesImages ? `They are scaled to ${size}.` : `Each must be ${size}.`)}
      </p>
      {classes && (
        <p>
          The names are <ValueList values={classes} />
        </p>
      )}
    </>
  );
}

const RecordRequest = ({ request }: { readonly request: DataRequest }) => (
  <>
    <p>A text file in JSON Lines, with one record to a line, like this:</p>
    <pre>{request.sampleRecords?.map((record) => JSON.stringify(record)).join('\n')}</pre>
  </>
);

async function downloadTemplate(request: DataRequest): Promise<void> {
  const { name, content } = await buildTemplate(request);
  downloadFile(name, new Blob([content as BlobPart]));
}

export function DataRequestCard({ request }: { readonly request: DataRequest }) {
  const Details = { table: TableRequest, any: TableRequest, images: ImageRequest, jsonl: RecordRequest }[request.form];
  return (
    <Card title="The data that it needs">
      <Details request={request} />
      {request.form === 'any' && (
        <p>If the job is about images, bring a folder that has a folder of images for each label.</p>
      )}
      <div class="row">
        <button type="button" onClick={() => downloadTemplate(request)}>
          Download a template
        </button>
      </div>
    </Card>
  );
}
