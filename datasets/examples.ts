import { inputError } from '../shared/errors.js';
import { isRecord, range } from '../shared/records.js';
import { countOf } from '../shared/tensor.js';
import type { TableOptions } from './csv.js';
import type { Rows } from './rows.js';

/** What an app says of examples that come as `features`. */
export interface Layout {
  /** `[channels, height, width]`, for images. */
  readonly shape?: readonly number[];
  /** For a table. By default `x1`, `x2` and so on. */
  readonly columns?: readonly string[];
}

const isList = (value: unknown): value is ArrayLike<unknown> => Array.isArray(value) || ArrayBuffer.isView(value);

/**
 * Rows made of an app's own objects, one at a time. Each has either a value for each column, or `features` and a
 * `label`.
 */
export class ExampleRows {
  readonly #features: Float32Array[] = [];
  readonly #labels: string[] = [];
  /** The first example fixes these. */
  #form: (Pick<Rows, 'kind' | 'shape' | 'columns'> & { label: string }) | undefined;

  constructor(private readonly options: TableOptions & Layout) {}

  /** Takes an example, or throws and takes none of it. `known` are the labels that it may have, if they are settled. */
  add(example: unknown, where: string, known?: readonly string[]): void {
    const fail = (problem: string) => inputError(`${where}: ${problem}.`);
    if (!isRecord(example)) throw fail('it must be an object');
    const form = this.#form ?? this.#formOf(example);
    const values = isList(example.features)
      ? Array.from(example.features)
      : (form.columns ?? []).map((name) => example[name]);
    if (values.length === 0 || values.length !== countOf(form.shape))
      throw fail(`it has ${values.length} features, and needs ${countOf(form.shape) || 'some'}`);
    const odd = values.findIndex(
      (value) => !['number', 'boolean'].includes(typeof value) || !Number.isFinite(Math.fround(Number(value))),
    );
    if (odd >= 0)
      throw fail(`${form.columns ? `"${form.columns[odd]}"` : `feature ${odd + 1}`} is not a finite number`);

    const label = this.options.unlabelled ? '' : example[form.label];
    if (
      !this.options.unlabelled &&
      (label === '' || Number.isNaN(label) || !['string', 'number', 'boolean'].includes(typeof label))
    )
      throw fail(`it has no "${form.label}"`);
    if (known && !known.includes(String(label))) throw fail(`the run has no label "${label}"`);
    this.#form = form;
    this.#features.push(Float32Array.from(values, Number));
    this.#labels.push(String(label));
  }

  /** As they stand now. Later examples do not change what this returns. */
  rows(source: string): Rows {
    if (!this.#form) throw inputError(`${source} has no examples.`);
    const { label: _, ...form } = this.#form;
    return {
      ...form,
      source,
      labels: [...this.#labels],
      write: (row, target, offset) => target.set(this.#features[row], offset),
    };
  }

  #formOf(example: Record<string, unknown>) {
    const { shape, columns, ignore = [], unlabelled } = this.options;
    if (isList(example.features)) {
      if (shape) return { kind: 'image', shape, label: 'label' } as const;
      const names = columns ?? unlabelled ?? range(example.features.length).map((i) => `x${i + 1}`);
      return { kind: 'table', shape: [names.length], columns: names, label: 'label' } as const;
    }
    const names = Object.keys(example).filter((name) => !ignore.includes(name));
    const label = this.options.label ?? names.find((name) => name.toLowerCase() === 'label') ?? names.at(-1) ?? 'label';
    const features = unlabelled ?? names.filter((name) => name !== label);
    return { kind: 'table', shape: [features.length], columns: features, label } as const;
  }
}
