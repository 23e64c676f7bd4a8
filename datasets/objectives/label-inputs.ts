// The parts of a job, of a schema and of a site's rows that an objective sees. The modules that define the wholes ask
// the objectives in turn, so no objective can import them.
import type { RunLengthMask } from '../masks.js';
import type { LabelledRows } from '../rows-interface.js';

/** Of `ReadOptions`. */
export interface LabelOptions {
  readonly label?: string | false;
  readonly labels?: readonly string[];
  readonly labelColumns?: readonly string[];
  readonly labelSeparator?: string;
  readonly masks?: { readonly ignore?: number };
  readonly time?: string;
  readonly event?: string;
  readonly window?: object;
  readonly minCount: number;
}

/** Of a `DataSchema`. */
export interface LabelSchema {
  readonly classes: readonly string[];
  readonly shape: readonly number[];
  readonly target?: { readonly mean: number; readonly deviation: number };
  readonly reading?: { readonly window?: { readonly horizon: number } };
}

/** Of `Rows`. */
export interface RowLabels extends LabelledRows {
  readonly masks?: readonly RunLengthMask[];
  readonly origins?: readonly number[];
  readonly windows?: { labelAt(origin: number): string };
}
