import { inputError } from '../shared/errors.js';
import { isList, isRecord } from '../shared/objects.js';
import { countElements } from '../shared/tensor/tensor.js';
import { formatLabelSet, parseLabelSet } from './label-sets.js';
import { findAbsentNames, listRequiredColumns } from './layouts.js';
import type { RunLengthMask } from './masks.js';
import { findObjective } from './objectives/index.js';
import type { ReadOptions } from './read-options.js';
import type { Rows } from './rows.js';
import { normalizeColumnName } from './tables/cells.js';
import { numberedNames } from './tables/column-roles.js';
import { describeUndeclaredLabel } from './tables/contract-check.js';
import { flattenRecord } from './tables/record-table-builder.js';
import { TableBuilder } from './tables/table-builder.js';

/** How to interpret examples that come as a list of `features`. */
export interface FeatureLayout {
  /** `[channels, height, width]`, for images. */
  readonly shape?: readonly number[];
  /** For a table. By default `x1`, `x2` and so on. */
  readonly columns?: readonly string[];
}

type RawExample = Record<string, unknown>;
type ErrorFactory = (problem: string) => Error;
type LabelValidator = (label: string) => void;

const placeOf = (exampleNumber: number) => `Example ${exampleNumber}`;

/**
 * Builds rows from an app's objects, one at a time. Each has either a value for each column, or `features` and a
 * `label`. A missing value must be `null`, since an absent field is more likely a mistake.
 */
export class ExampleCollector {
  readonly #images: Float32Array[] = [];
  readonly #labels: string[] = [];
  readonly #masks: RunLengthMask[] = [];
  /** The first example fixes a table's columns. */
  #table: { builder: TableBuilder; names: string[]; array: boolean } | undefined;

  constructor(
    private readonly source: string,
    private readonly options: ReadOptions,
    private readonly featureLayout: FeatureLayout,
  ) {}

  /** Takes an example, or throws and takes none of it. `validateLabel` may refuse its label. */
  add(example: unknown, exampleNumber: number, validateLabel?: LabelValidator): void {
    const makeError = (problem: string) => inputError(`${placeOf(exampleNumber)}: ${problem}.`);
    if (!isRecord(example)) throw makeError('it must be an object');
    const { features } = example;
    const { shape } = this.featureLayout;
    if (shape && isList(features)) this.#addImage(features, example, shape, makeError, validateLabel);
    else this.#addRow(example, exampleNumber, makeError, validateLabel);
  }

  /** A snapshot of the rows so far. Later examples do not change it. */
  get rows(): Rows {
    const { source } = this;
    const { shape } = this.featureLayout;
    if (this.#table) return { ...this.#table.builder.finish(), array: this.#table.array };
    if (!shape) throw inputError(`${source} has no examples.`);
    const write = (row: number, target: Float32Array, offset: number) => target.set(this.#images[row], offset);
    return {
      source,
      kind: 'image',
      shape,
      labels: [...this.#labels],
      write,
      ...(this.#masks.length > 0 && { masks: [...this.#masks] }),
    };
  }

  #addImage(
    features: ArrayLike<unknown>,
    example: RawExample,
    shape: readonly number[],
    makeError: ErrorFactory,
    validateLabel?: LabelValidator,
  ): void {
    const size = countElements(shape);
    if (features.length !== size) throw makeError(`it has ${features.length} features, and needs ${size}`);
    const pixels = Float32Array.from(features, (value) => (typeof value === 'number' ? value : Number.NaN));
    const invalidIndex = pixels.findIndex((value) => !Number.isFinite(value));
    if (invalidIndex >= 0) throw makeError(`feature ${invalidIndex + 1} is not a finite number`);
    const { labels } = this.options;
    const { label, classes, mask } = this.#parseImageLabel(example, shape, makeError);
    const undeclared = labels && classes.find((name) => !labels.includes(name));
    if (undeclared) throw makeError(describeUndeclaredLabel(undeclared, labels).slice(0, -1));
    validateLabel?.(label);
    this.#images.push(pixels);
    this.#labels.push(label);
    if (mask) this.#masks.push(mask);
  }

  #parseImageLabel(example: RawExample, shape: readonly number[], makeError: ErrorFactory) {
    if (this.options.unlabelled) return { label: '', classes: [] };
    const parsed = findObjective(this.options)?.labelSets?.parseImageExample(example, shape, this.options);
    if (!parsed) {
      const label = String(example.label ?? '');
      if (['', 'NaN'].includes(label)) throw makeError('it has no "label"');
      return { label, classes: [label] };
    }
    if ('problem' in parsed) throw makeError(parsed.problem);
    const label = formatLabelSet(parsed.labels);
    return { label, classes: parseLabelSet(label), mask: parsed.mask };
  }

  #addRow(example: RawExample, exampleNumber: number, makeError: ErrorFactory, validateLabel?: LabelValidator): void {
    const cells = this.#extractCells(example, makeError);
    const array = isList(example.features);
    const { source, options } = this;
    const names = this.#table?.names ?? this.#listColumns([...cells.keys()]);
    const layout = {
      source,
      names,
      where: placeOf(exampleNumber),
      mark: options.decimal ?? '.',
      typesFromFirstRow: true,
      placeOf,
    };
    const builder =
      this.#table?.builder ??
      new TableBuilder(layout, array ? { ...options, label: 'label', labelColumns: undefined } : options);
    const byKey = new Map([...cells].map(([name, cell]) => [normalizeColumnName(name), cell]));
    const missingName = names.find(
      (name) => byKey.get(normalizeColumnName(name)) === undefined && this.#isRequired(name),
    );
    if (missingName) throw makeError(`it has no "${missingName}"`);
    builder.add(
      names.map((name) => byKey.get(normalizeColumnName(name))),
      exampleNumber,
      validateLabel,
    );
    this.#table ??= { builder, names, array };
  }

  /** The first example's fields, and any optional features that it lacks. */
  #listColumns(fields: string[]): string[] {
    const { only, features = [], window, entity } = this.options;
    if (only && window) {
      const ownEntity = entity && findAbsentNames([entity], fields).length === 0 ? [entity] : [];
      return [...only, ...findAbsentNames([window.time], only), ...ownEntity];
    }
    if (only) return [...only];
    const optional = features.filter((feature) => feature.optional).map(({ name }) => name);
    return [...fields, ...findAbsentNames(optional, fields)];
  }

  #isRequired(name: string): boolean {
    const { ignore, features, label, event, entity } = this.options;
    if (!features) return !ignore.includes(name);
    const required = [...listRequiredColumns(features), label || 'label', event ?? '', entity ?? ''];
    return findAbsentNames([name], required).length === 0;
  }

  #extractCells(example: RawExample, makeError: ErrorFactory): Map<string, unknown> {
    const { features, label } = example;
    const { only, ignore } = this.options;
    if (!isList(features)) return flattenRecord(example, (name) => ignore.includes(name), this.options);
    const names =
      this.featureLayout.columns ?? only ?? this.#table?.names.slice(0, -1) ?? numberedNames('x', features.length);
    if (features.length !== names.length || names.length === 0)
      throw makeError(`it has ${features.length} features, and needs ${names.length || 'some'}`);
    return new Map(names.map((name, i) => [name, features[i]])).set('label', label);
  }
}
