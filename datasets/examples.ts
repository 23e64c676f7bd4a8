import { inputError } from '../shared/errors.js';
import { isRecord } from '../shared/records.js';
import { countOf } from '../shared/tensor.js';
import type { Reading } from './options.js';
import type { Rows } from './rows.js';
import { TableBuilder } from './tables/builder.js';
import { nameKey } from './tables/cells.js';
import { cellsOf, isList } from './tables/records.js';
import { numbered } from './tables/roles.js';

/** What an app says of examples that come as `features`. */
export interface Arrangement {
  /** `[channels, height, width]`, for images. */
  readonly shape?: readonly number[];
  /** For a table. By default `x1`, `x2` and so on. */
  readonly columns?: readonly string[];
}

type Example = Record<string, unknown>;
type Fail = (problem: string) => Error;
type Check = (label: string) => void;

const placeOf = (place: number) => `Example ${place}`;

/**
 * Rows made of an app's own objects, one at a time. Each has either a value for each column, or `features` and a
 * `label`. A missing value is `null`: a field that is not there at all is more likely a mistake.
 */
export class ExampleRows {
  readonly #images: Float32Array[] = [];
  readonly #labels: string[] = [];
  /** The first example fixes a table's columns. */
  #table: { builder: TableBuilder; names: string[]; array: boolean } | undefined;

  constructor(
    private readonly source: string,
    private readonly options: Reading,
    private readonly arrangement: Arrangement,
  ) {}

  /** Takes an example, or throws and takes none of it. `check` may refuse its label. */
  add(example: unknown, place: number, check?: Check): void {
    const fail = (problem: string) => inputError(`${placeOf(place)}: ${problem}.`);
    if (!isRecord(example)) throw fail('it must be an object');
    const { features } = example;
    const { shape } = this.arrangement;
    if (shape && isList(features)) this.#addImage(features, example.label, countOf(shape), fail, check);
    else this.#addRow(example, place, fail, check);
  }

  /** As they stand now. Later examples do not change what this returns. */
  get rows(): Rows {
    const { source } = this;
    const { shape } = this.arrangement;
    if (this.#table) return { ...this.#table.builder.finish(), array: this.#table.array };
    if (!shape) throw inputError(`${source} has no examples.`);
    const write = (row: number, target: Float32Array, offset: number) => target.set(this.#images[row], offset);
    return { source, kind: 'image', shape, labels: [...this.#labels], write };
  }

  #addImage(features: ArrayLike<unknown>, given: unknown, size: number, fail: Fail, check?: Check): void {
    if (features.length !== size) throw fail(`it has ${features.length} features, and needs ${size}`);
    const pixels = Float32Array.from(features, (value) => (typeof value === 'number' ? value : Number.NaN));
    const odd = pixels.findIndex((value) => !Number.isFinite(value));
    if (odd >= 0) throw fail(`feature ${odd + 1} is not a finite number`);
    const label = this.options.unlabelled ? '' : String(given ?? '');
    if (!this.options.unlabelled && ['', 'NaN'].includes(label)) throw fail('it has no "label"');
    check?.(label);
    this.#images.push(pixels);
    this.#labels.push(label);
  }

  #addRow(example: Example, place: number, fail: Fail, check?: Check): void {
    const cells = this.#cellsOf(example, fail);
    const array = isList(example.features);
    const { source, options } = this;
    const names = this.#table?.names ?? [...(options.only ?? cells.keys())];
    const form = { source, names, where: placeOf(place), mark: options.decimal ?? '.', settled: true, placeOf };
    const builder = this.#table?.builder ?? new TableBuilder(form, array ? { ...options, label: 'label' } : options);
    const byKey = new Map([...cells].map(([name, cell]) => [nameKey(name), cell]));
    const absent = names.find((name) => byKey.get(nameKey(name)) === undefined && !options.ignore.includes(name));
    if (absent) throw fail(`it has no "${absent}"`);
    builder.add(
      names.map((name) => byKey.get(nameKey(name))),
      place,
      check,
    );
    this.#table ??= { builder, names, array };
  }

  #cellsOf(example: Example, fail: Fail): Map<string, unknown> {
    const { features, label } = example;
    const { only, ignore } = this.options;
    if (!isList(features)) return cellsOf(example, (name) => ignore.includes(name));
    const names = this.arrangement.columns ?? only ?? this.#table?.names.slice(0, -1) ?? numbered('x', features.length);
    if (features.length !== names.length || names.length === 0)
      throw fail(`it has ${features.length} features, and needs ${names.length || 'some'}`);
    return new Map(names.map((name, i) => [name, features[i]])).set('label', label);
  }
}
