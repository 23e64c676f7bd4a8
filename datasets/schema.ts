import { z } from 'zod';
import { inputError } from '../shared/errors.js';
import { byName, range, total } from '../shared/records.js';
import { countOf } from '../shared/tensor.js';
import { type Dataset, dataKinds, type Rows } from './rows.js';

export const MAX_CLASSES = 1000;

/** What every site must agree on before a model can be built. */
export const dataSchema = z.object({
  kind: z.enum(dataKinds),
  shape: z.array(z.int().positive()).min(1).max(3),
  classes: z.array(z.string()).min(1).max(MAX_CLASSES),
  /** A table's features. The model sees `(value - mean) / deviation`. */
  columns: z.array(z.object({ name: z.string(), mean: z.number(), deviation: z.number().nonnegative() })).optional(),
});

/** All that a site tells the server about its data: a schema of its own, and how many rows stand behind it. */
export const descriptionSchema = dataSchema
  .extend({ rows: z.int().nonnegative() })
  .refine(
    ({ kind, columns, shape }) => (kind === 'table' ? columns?.length === countOf(shape) : !columns),
    'columns must match the shape',
  );

export type DataSchema = z.output<typeof dataSchema>;
export type Description = z.output<typeof descriptionSchema>;

/** Scaling comes from the training rows alone; the classes from all of them. */
export function describe({ train, test }: Dataset): Description {
  const rows = train.labels.length;
  const classes = [...new Set(train.labels.concat(test?.labels ?? []))].sort(byName);
  const description = { kind: train.kind, shape: [...train.shape], classes, rows };
  if (!train.columns) return description;

  // Welford's method, which stays accurate when a column's mean dwarfs its spread.
  const values = new Float32Array(train.columns.length);
  const [means, squares] = [new Float64Array(values.length), new Float64Array(values.length)];
  for (let row = 0; row < rows; row++) {
    train.write(row, values.fill(0), 0);
    for (let column = 0; column < values.length; column++) {
      const step = values[column] - means[column];
      means[column] += step / (row + 1);
      squares[column] += step * (values[column] - means[column]);
    }
  }
  const columns = train.columns.map((name, column) => ({
    name,
    mean: means[column],
    deviation: Math.sqrt(squares[column] / rows),
  }));
  return { ...description, columns };
}

const namesOf = ({ columns }: DataSchema) => columns?.map(({ name }) => name) ?? [];

/** Why one site's features do not fit the federation's, if they do not. Columns may come in any order. */
export function featureMismatch(own: DataSchema, common: DataSchema): string | undefined {
  const [ownNames, commonNames] = [new Set(namesOf(own)), new Set(namesOf(common))];
  if (own.kind !== common.kind) return `it holds ${own.kind} data, and the federation trains on ${common.kind} data`;
  const missing = [...commonNames].find((name) => !ownNames.has(name));
  if (missing) return `it has no column "${missing}", which the federation trains on`;
  const extra = [...ownNames].find((name) => !commonNames.has(name));
  if (extra)
    return `its column "${extra}" is not one that the federation trains on; remove it, or list it in data.ignore`;
  if (String(own.shape) !== String(common.shape))
    return `its examples have the shape [${own.shape}], and the federation's have [${common.shape}]`;
  return undefined;
}

/** The same, and also for a label that the federation's model has no output for. */
export function mismatch(own: DataSchema, common: DataSchema): string | undefined {
  const unknown = own.classes.find((label) => !common.classes.includes(label));
  const problem =
    unknown &&
    `it has the label "${unknown}", and the federation's labels are ${common.classes.slice(0, 20).join(', ')}`;
  return featureMismatch(own, common) ?? problem;
}

/** The schema that pooling the sites' rows would give. Columns keep the first site's order. */
export function agree(sites: readonly Description[]): DataSchema {
  const [first] = sites;
  const classes = orderClasses(first.kind, [...new Set(sites.flatMap((site) => site.classes))]);
  if (classes.length < 2)
    throw inputError(`Every row has the label "${classes[0]}", so there is nothing to learn. Check data.label.`);
  if (classes.length > MAX_CLASSES)
    throw inputError(`The data has ${classes.length} labels, and the limit is ${MAX_CLASSES}.`);

  const rows = total(sites.map((site) => site.rows));
  const tables = sites.map((site) => new Map(site.columns?.map((column) => [column.name, column])));
  const columns = first.columns?.map((column) => {
    const pooled = (f: (own: typeof column) => number) =>
      total(sites.map((site, i) => site.rows * f(tables[i].get(column.name) ?? column))) / rows;
    const mean = pooled((own) => own.mean);
    const deviation = Math.sqrt(pooled((own) => own.deviation ** 2 + (own.mean - mean) ** 2));
    return { name: column.name, mean, deviation: deviation > 1e-9 * Math.abs(mean) ? deviation : 1 };
  });
  return { kind: first.kind, shape: first.shape, classes, ...(columns && { columns }) };
}

/** An image's label is its output's index, even if no site has some of the labels below it. */
function orderClasses(kind: DataSchema['kind'], labels: string[]): string[] {
  if (kind === 'image' && labels.every((label) => /^\d{1,3}$/.test(label)))
    return range(Math.max(...labels.map(Number)) + 1).map(String);
  return labels.sort(
    labels.every((label) => Number.isFinite(Number(label))) ? (a, b) => Number(a) - Number(b) : byName,
  );
}

/** Rows in the federation's terms, ready for a model. */
export interface Examples extends Pick<Rows, 'shape' | 'write'> {
  readonly size: number;
  /** Each row's index into the schema's classes. */
  readonly labels: Int32Array;
}

export function conform(rows: Rows, schema: DataSchema): Examples {
  const { kind, shape, source } = rows;
  const columns = rows.columns?.map((name) => ({ name, mean: 0, deviation: 1 }));
  const problem = mismatch({ kind, shape: [...shape], columns, classes: [...new Set(rows.labels)] }, schema);
  if (problem) throw inputError(`${source} does not fit this run: ${problem}.`);

  const indexOf = new Map(schema.classes.map((label, index) => [label, index]));
  const examples = {
    size: rows.labels.length,
    shape,
    labels: Int32Array.from(rows.labels, (label) => indexOf.get(label) as number),
  };
  if (!schema.columns) return { ...examples, write: rows.write };

  const scaled = schema.columns.map((column) => ({ ...column, from: rows.columns?.indexOf(column.name) as number }));
  const raw = new Float32Array(scaled.length);
  return {
    ...examples,
    write(row, target, offset) {
      rows.write(row, raw.fill(0), 0);
      for (let i = 0; i < scaled.length; i++)
        target[offset + i] = (raw[scaled[i].from] - scaled[i].mean) / scaled[i].deviation;
    },
  };
}
