import { inputError } from '../../shared/errors.js';
import { formatNameList, pluralize } from '../../shared/format.js';
import { suggestName } from '../../shared/suggest.js';
import type { NamedBytes } from '../data-file.js';
import type { RawTable } from '../formats/raw-table.js';
import type { ReadOptions } from '../read-options.js';
import type { DenseRows } from '../rows.js';
import { normalizeColumnName } from '../tables/cells.js';
import { TableBuilder } from '../tables/table-builder.js';
import { EmbeddedFileReader } from './embedded-file-reader.js';
import type { HashingOpener } from './files.js';
import { createImageCollector } from './image-collector.js';
import type { ImageIndex } from './image-index.js';
import { IMAGE_SUFFIX } from './images.js';
import { EmbeddedFile, unwrapFileCell } from './raw-tables.js';

// A table of images has a column that holds their bytes or names their files, and a column of labels.

const SAMPLE_ROWS = 100;
const LABEL_NAMES = ['label', 'class', 'target'];
/** The row numbers that pandas saves, and the column that says which split a row is in. */
const NEVER_LABEL = /^(|unnamed: \d+|__index_level_\d+__|split)$/;

export interface ImageTable extends RawTable {
  readonly imageColumn: string;
  readonly labelColumn?: string;
  /** Whether the job or the column's own name says that it holds the labels. */
  readonly isLabelStated: boolean;
  /** The columns that have no role, and that the job does not list in `data.ignore`. */
  readonly otherColumns: readonly string[];
}

/** The image that a cell holds, or the name that it gives. */
export function unwrapImageCell(cell: unknown): EmbeddedFile | string {
  const content = unwrapFileCell(cell);
  return content instanceof EmbeddedFile ? content : String(content ?? '');
}

export const findColumnName = (names: readonly string[], name: string | false | undefined) =>
  name ? names.find((each) => normalizeColumnName(each) === normalizeColumnName(name)) : undefined;

/** Finds the column in which most rows have an image of their own, and the labels. Nothing if there is no such column. */
export function findImageColumns(table: RawTable, index: ImageIndex | undefined, options: ReadOptions) {
  const sample = table.rows.slice(0, SAMPLE_ROWS);
  const isImage = (image: EmbeddedFile | string) =>
    typeof image === 'string' ? image !== '' && index?.findAll(image).length : image.isImage;
  const readSample = (name: string) => sample.map(({ cells }) => unwrapImageCell(cells[table.names.indexOf(name)]));
  const usable = table.names.filter((name) => !findColumnName(options.ignore, name));
  const candidates = usable.filter((name) => new Set(readSample(name).filter(isImage)).size > sample.length / 2);
  // Row numbers can pass for the names 1.png and 2.png without their suffix, so bytes and whole names come first.
  const isWhole = (image: EmbeddedFile | string) => typeof image !== 'string' || IMAGE_SUFFIX.test(image);
  const imageColumn =
    candidates.find((name) => readSample(name).some((image) => typeof image !== 'string')) ??
    candidates.find((name) => readSample(name).some(isWhole)) ??
    candidates.find((name) => !NEVER_LABEL.test(normalizeColumnName(name)));
  if (imageColumn === undefined) return undefined;

  const taken = [imageColumn, ...[options.groupBy, options.entity].map((name) => findColumnName(table.names, name))];
  const others = usable.filter((name) => !taken.includes(name) && !NEVER_LABEL.test(normalizeColumnName(name)));
  const { labelColumns } = options;
  if (labelColumns) {
    const labelColumn = findColumnName(table.names, labelColumns[0]);
    const otherColumns = others.filter((name) => !findColumnName(labelColumns, name));
    return { ...table, imageColumn, labelColumn, isLabelStated: true, otherColumns } satisfies ImageTable;
  }
  const stated = options.label
    ? findColumnName(table.names, options.label)
    : LABEL_NAMES.map((name) => findColumnName(others, name)).find(Boolean);
  const labelColumn = options.label ? stated : (stated ?? others.at(-1));
  const otherColumns = others.filter((name) => name !== labelColumn);
  return { ...table, imageColumn, labelColumn, isLabelStated: stated !== undefined, otherColumns } satisfies ImageTable;
}

/** Parses a table's labels, groups and entities as any table's are. Its one feature is the position of each row. */
function parseLabels(table: ImageTable, options: ReadOptions) {
  const { source, names, rows, mark, imageColumn, labelColumn } = table;
  const isLabelled = !options.unlabelled && options.label !== false;
  if (isLabelled && labelColumn === undefined && !options.labelColumns) {
    const problem = options.label
      ? `data.label is "${options.label}", but no column has that name. ${suggestName(options.label, [...names])}`
      : 'it lists images, and has no column of labels.';
    throw inputError(`${source}: ${problem}`);
  }
  const ignore = names.filter((name) => name !== imageColumn && name !== labelColumn);
  const builder = new TableBuilder(
    { source, names, where: source, mark, placeOf: (row) => rows[row].where },
    {
      ...options,
      label: isLabelled && (options.labelColumns ? undefined : labelColumn),
      ignore: isLabelled ? ignore : [...ignore, labelColumn ?? ''],
      types: {},
      only: undefined,
    },
  );
  const position = names.indexOf(imageColumn);
  // Halves are never taken for a marker of missing values, such as -1 or 999.
  for (const [row, { cells }] of rows.entries()) builder.add(cells.with(position, row + 0.5), row);
  return builder.finish();
}

/** Reads the images of one split, from one table or from its shards. */
export async function readImageTables(
  tables: readonly ImageTable[],
  { index, opener, isTest }: { index?: ImageIndex; opener: HashingOpener; isTest: boolean },
  options: ReadOptions,
): Promise<DenseRows> {
  const [{ source, labelColumn, otherColumns }] = tables;
  const rowCount = tables.reduce((count, { rows }) => count + rows.length, 0);
  const collector = createImageCollector(source, options);
  const embedded = new EmbeddedFileReader();
  const labels: string[] = [];
  const groups: string[] = [];
  const entities: string[] = [];

  async function loadImage(cell: unknown, where: string): Promise<NamedBytes | undefined> {
    const image = unwrapImageCell(cell);
    if (typeof image !== 'string') return { name: where, bytes: await embedded.read(image) };
    const path = image && index?.find(image, where, isTest);
    if (path) return opener.read(path);
    if (options.missing === 'drop') return undefined;
    const problem = image ? `there is no image "${image}"` : 'the image is missing';
    throw inputError(`${where}: ${problem}. Add it, or set data.missing to drop.`);
  }

  for (const table of tables) {
    const parsed = parseLabels(table, options);
    const position = table.names.indexOf(table.imageColumn);
    for (const [i, origin] of parsed.origins.entries()) {
      const { where, cells } = table.rows[Math.floor(parsed.columns[0].numberAt(origin))];
      const image = await loadImage(cells[position], where);
      if (!image) continue;
      await collector.add(image);
      labels.push(parsed.labels[i]);
      if (parsed.entities) entities.push(parsed.entities[i]);
      if (parsed.groups) groups.push(parsed.groups[i]);
    }
  }
  if (labels.length === 0) throw inputError(`${source} has no row with both an image and a label.`);

  const images = collector.finish(labels);
  const warnings = [...(images.warnings ?? [])];
  const entityHint = options.entity ? '' : ' If one says whose each image is, name it in data.entity.';
  if (otherColumns.length > 0 && !options.unlabelled)
    warnings.push(
      `${source} is read as images, without its other columns: ${formatNameList(otherColumns)}.${entityHint}`,
    );
  if (labels.length < rowCount)
    warnings.push(`Left out ${pluralize(rowCount - labels.length, 'row')} of ${source} with no image or no label.`);
  return {
    ...images,
    label: options.labelColumns ? undefined : labelColumn,
    groups: groups.length ? groups : undefined,
    entities: entities.length ? entities : undefined,
    warnings,
  };
}
