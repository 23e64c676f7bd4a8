/** What every kind of data has: enough to count its rows and to partition them among simulated clients. */
export interface LabelledRows {
  /** Where the rows came from, for error messages. It is never sent. */
  readonly source: string;
  /** What the reader left out, for whoever runs this process. They may name files, and are never sent. */
  readonly warnings?: readonly string[];
  /** One for each row. */
  readonly labels: readonly string[];
  /** Each row's value in the column that a simulation partitions by. */
  readonly groups?: readonly string[];
  /** Each row's value in the job's `data.entity`. It is never sent. */
  readonly entities?: readonly string[];
}
