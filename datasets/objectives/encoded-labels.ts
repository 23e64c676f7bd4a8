/** Labels that are more than one number for each row. */
export interface LabelTensor {
  /** Of one row's label. */
  readonly shape: readonly number[];
  /** Writes one row's label into `target`, which is zeroed, from `offset` on. */
  write(row: number, target: Int32Array | Float32Array, offset: number): void;
}

/** For how long each row was observed, and how that ended. */
export interface FollowUp {
  readonly times: Float64Array;
  /** 1 if the row had the event at its time, and 0 if it was censored then. */
  readonly events: Uint8Array;
}

/** A data set's labels, as a model learns them. */
export interface EncodedLabels {
  /** Examples that a plugin makes may leave it out. They are then a regression if they have a `unit`. */
  readonly objective?: string;
  /** Each row's index into the schema's classes or, in regression, its standardised label. Empty beside a `labelTensor`. */
  readonly labels: Int32Array | Float32Array;
  readonly labelTensor?: LabelTensor;
  /** Only in regression: how much of the label an output of 1 stands for. */
  readonly unit?: number;
  /** Only in a forecast: the label at each window's last step, standardised, or NaN. */
  readonly lastLabels?: Float32Array;
  /** Only with `data.time` and `data.event`. */
  readonly followUp?: FollowUp;
}
