import type { LabelledRows } from '../rows-interface.js';

/** A label column with at most this many distinct numbers may well hold classes. */
export const FEW_CLASSES = 20;

/** One feature of a table. `sourceRow` is a row's index as it was read, before any subset was taken. */
export interface TableColumn {
  readonly name: string;
  /** The number of rows that were read. */
  readonly size: number;
  /** Whether every cell is a number or missing. */
  readonly numeric: boolean;
  /** NaN if the cell is not a number. A column of the type `date` gives days since 1970. */
  numberAt(sourceRow: number): number;
  /** Undefined if the cell is missing. */
  textAt(sourceRow: number): string | undefined;
}

/** How a table's rows stand for windows over a time series. Each is known by its `origin`, the `sourceRow` of its last step. */
export interface TimeWindows {
  /** The median time from one step to the next: in seconds for dates, and otherwise in the column's own unit. */
  readonly interval?: number;
  /** The `sourceRow` of each step, from the earliest on. */
  listSteps(origin: number): Int32Array;
  /** The time of its first step. */
  startOf(origin: number): number;
  /** The time of the row that its label comes from. */
  endOf(origin: number): number;
  /** The time of its last step, as the file has it. */
  timeTextOf(origin: number): string;
  /** The label that the file gives a row. It is empty if it is missing. */
  labelAt(sourceRow: number): string;
}

/** A table, or a subset of its rows, stored by column. */
export interface TableRows extends LabelledRows {
  readonly kind: 'table';
  /** The name of every column in the file, in order. */
  readonly header: readonly string[];
  /** The name of the label column. */
  readonly label?: string;
  readonly columns: readonly TableColumn[];
  /** Columns of the file that the job's `data.features` or the site's policy leave out. Not even their names are sent. */
  readonly undeclared?: readonly string[];
  /** Optional features that the file lacks. Each is among `columns`, with every value missing. */
  readonly absent?: readonly string[];
  /** Each row's `sourceRow`. */
  readonly origins: readonly number[];
  /** Only with `data.window`. */
  readonly windows?: TimeWindows;
  /** Whether the table came as an array, whose columns have no names of their own. */
  readonly array?: boolean;
  /** The file and line, for error messages. It is never sent. */
  placeOf(sourceRow: number): string;
}
