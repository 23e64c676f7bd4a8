import { batchOf } from '../../datasets/batches.js';
import { encodeRows } from '../../datasets/encoding.js';
import { detectFormat, readTextTable } from '../../datasets/formats/detect.js';
import { createReadOptions } from '../../datasets/read-options.js';
import { buildSchema } from '../../datasets/schema.js';
import { computeStatistics, mergeStatistics } from '../../datasets/statistics.js';
import { range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';

/** A file that arrives in chunks of this size. */
export function chunkedFile(content, { name = 'a.csv', chunkBytes = 2 ** 20 } = {}) {
  const bytes = Buffer.from(content);
  return {
    name,
    async *chunks() {
      for (let start = 0; start < bytes.length; start += chunkBytes) yield bytes.subarray(start, start + chunkBytes);
    },
  };
}

/** Reads a table as a browser does. */
export async function read(content, options = {}, fileOptions = {}) {
  const file = chunkedFile(content, fileOptions);
  return readTextTable(file, await detectFormat(file), createReadOptions(options));
}

/** A table's rows, each with its label last. A missing value is `null`. */
export const cellsOf = ({ columns, origins, labels }) =>
  origins.map((origin, row) => [
    ...columns.map((column) => {
      const text = column.textAt(origin);
      return text === undefined ? null : column.numeric ? column.numberAt(origin) : text;
    }),
    labels[row],
  ]);

export const schemaOf = (tables, options = {}) =>
  buildSchema(
    mergeStatistics(tables.map((train) => computeStatistics({ train }, createReadOptions(options)))),
    createReadOptions(options),
  );

/** All that a model would see of these rows. */
export function inputsOf(rows, schema = schemaOf([rows])) {
  const { x, y } = batchOf(encodeRows(rows, schema), range(rows.labels.length));
  return { x: [...x.data], y: [...y.data] };
}

/** Made-up loans, with a column of each type and some gaps. Whether one is repaid follows from three of them. */
export function loans(count, seed) {
  const random = new SeededRandom('loans', seed);
  const pick = (...values) => values[random.below(values.length)];
  return range(count).map(() => {
    const weight = random.normal();
    const town = pick('Köln', 'Le Mans', 'Århus');
    const mood = pick('good', 'poor');
    const merit = weight + (town === 'Köln' ? 1 : -0.5) + (mood === 'good' ? 1 : -1);
    return {
      weight: Math.round(250_000 + 80_000 * weight) / 100,
      age: random.below(10) === 0 ? null : 20 + random.below(50),
      town: random.below(20) === 0 ? null : town,
      note: `A "${mood}" record; since ${1950 + random.below(70)}, says ${pick('the bank', 'a friend')}`,
      repaid: merit > 0 ? 'yes' : 'no',
    };
  });
}

export function csvOf(records, { delimiter = ',', mark = '.', gap = '', names = Object.keys(records[0]) } = {}) {
  const cell = (value) => {
    const text = value === null ? gap : typeof value === 'number' ? String(value).replace('.', mark) : value;
    return text.includes(delimiter) || /["\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  const rows = [names, ...records.map((record) => names.map((name) => record[name]))];
  return rows.map((row) => `${row.map(cell).join(delimiter)}\n`).join('');
}

/** Ten made-up visits of each patient. A patient's outcome is random, so only an identifier could predict it. */
export function visits(firstPatient, patients) {
  return range(patients).flatMap((i) => {
    const number = firstPatient + i;
    const random = new SeededRandom('visits', number);
    const sepsis = random.below(2);
    return range(10).map(() => ({
      mrn: `MRN${7000 + 13 * number}`,
      patient: `Given${number} Family${number}`,
      dob: `${1930 + number}-07-${10 + (number % 18)}`,
      sbp: 95 + random.below(50),
      lactate: (50 + random.below(250)) / 100,
      sepsis,
    }));
  });
}
