import { BATCH } from '../datasets/batches.js';
import { type DataSchema, type Feature, inFileOrder, widthOf } from '../datasets/schema.js';
import { TEXT_NORM, wordPattern } from '../datasets/words.js';
import { OnnxModel } from '../kernels/cpu/onnx.js';
import { type Layer, sequential } from '../models/layer.js';
import { appendNetwork } from '../models/onnx/append.js';
import { range, withPrefix } from '../shared/records.js';
import type { Tensors } from '../shared/tensor.js';
import { predictor } from './prediction.js';

// The steps of datasets/encoding.ts once more, as ONNX operators.

type Of<Type> = Extract<Feature, { type: Type }>;

const EXPORT_FORMAT = '1';

class Preprocessing {
  /** Covey ignores their letter case, and a lookup cannot. */
  readonly #markers: string[];

  constructor(
    private readonly onnx: OnnxModel,
    missingValues: readonly string[],
  ) {
    this.#markers = [
      ...new Set(['', ...missingValues.flatMap((each) => [each, each.toLowerCase(), each.toUpperCase()])]),
    ];
  }

  /** `[batch, n]` to the n scaled values and then their n flags. */
  numbers(matrix: string, features: readonly Of<'number'>[]): string {
    const { onnx } = this;
    const missing = this.#markers
      .filter((marker) => marker && Number.isFinite(Number(marker)))
      .map((marker) => onnx.node('Equal', [matrix, this.#float(Number(marker))]))
      .reduce((a, b) => onnx.node('Or', [a, b]), onnx.node('IsNaN', [matrix]));
    const [means, deviations] = (['mean', 'deviation'] as const).map((key) =>
      this.#float(features.map((each) => each[key])),
    );
    const scaled = onnx.node('Div', [onnx.node('Sub', [matrix, means]), deviations]);
    const filled = onnx.node('Where', [missing, this.#float(0), scaled]);
    return onnx.node('Concat', [filled, onnx.cast(missing, 'float32')], { axis: 1 });
  }

  category(column: string, { values }: Pick<Of<'category'>, 'values'>): string {
    const { onnx } = this;
    const codes = onnx.node('ai.onnx.ml.LabelEncoder', [column], {
      keys_strings: [...values, ...this.#markers],
      values_int64s: [...range(values.length), ...this.#markers.map(() => -1)],
      default_int64: values.length,
    });
    const places = onnx.constant('int64', range(values.length + 1));
    return onnx.cast(onnx.node('Equal', [onnx.reshape(codes, [BATCH, 1]), places]), 'float32');
  }

  /** Standard ONNX has no hash, so this takes two of ONNX Runtime's own operators. */
  text(column: string, { buckets }: Of<'text'>): string {
    const { onnx } = this;
    // Any other locale may not be installed.
    const lower = onnx.node('StringNormalizer', [column], {
      case_change_action: 'LOWER',
      is_case_sensitive: 1,
      locale: 'C',
    });
    // A batch of empty texts would give an empty tensor, so a word goes with them, and is cut off again.
    const escorted = onnx.node('Concat', [onnx.constant('string', ['a']), lower], { axis: 0 });
    const tokenexp = wordPattern((script) => script);
    const words = onnx.node('com.microsoft.Tokenizer', [escorted], { tokenexp, mark: 0, mincharnum: 1, pad_value: '' });
    const all = onnx.cast(onnx.node('com.microsoft.MurmurHash3', [words], { seed: 0, positive: 1 }), 'int64');
    const hashes = onnx.node('Slice', [all, onnx.constant('int64', [1]), onnx.constant('int64', [2 ** 53 - 1])]);
    // Padding hashes to 0.
    const isWord = onnx.cast(onnx.node('Greater', [hashes, onnx.constant('int64', 0)]), 'float32');
    const zeros = onnx.node('Expand', [this.#float(0), onnx.shape([BATCH, buckets])]);
    const places = onnx.node('Mod', [hashes, onnx.constant('int64', buckets)]);
    const hits = onnx.node('Sign', [
      onnx.node('ScatterElements', [zeros, places, isWord], { axis: 1, reduction: 'add' }),
    ]);
    const count = onnx.node('Max', [onnx.node('ReduceSum', [hits, onnx.constant('int64', [1])]), this.#float(1)]);
    const given = onnx.node('Mul', [this.category(column, { values: [] }), this.#float(TEXT_NORM)]);
    return onnx.node('Mul', [hits, onnx.node('Div', [given, onnx.node('Sqrt', [count])])]);
  }

  #float(value: number | number[]): string {
    return this.onnx.constant('float32', value);
  }
}

/** A table of numbers is one matrix, in the order of its file. Any other has an input for each column. */
function tableInputs(onnx: OnnxModel, schema: DataSchema, features: readonly Feature[]): string {
  const steps = new Preprocessing(onnx, schema.reading?.missingValues ?? []);
  const numbers = inFileOrder(schema).filter((feature) => feature.type === 'number');
  const others = features.filter((feature) => feature.type !== 'number');
  const inputs = others.length
    ? inFileOrder(schema).map(({ name, type }) => onnx.input(name, type === 'number' ? 'float32' : 'string', [BATCH]))
    : [onnx.input('input', 'float32', [BATCH, numbers.length])];
  onnx.measure('batch', inputs[0], 0);
  const matrix = () =>
    others.length
      ? onnx.node(
          'Concat',
          numbers.map(({ name }) => onnx.reshape(name, [BATCH, 1])),
          { axis: 1 },
        )
      : inputs[0];
  const blocks = [
    ...(numbers.length ? [steps.numbers(matrix(), numbers)] : []),
    ...others.map((each) => (each.type === 'text' ? steps.text(each.name, each) : steps.category(each.name, each))),
  ];

  let next = 2 * numbers.length;
  const order = features.flatMap((feature) => {
    if (feature.type !== 'number') return range(widthOf(feature)).map(() => next++);
    const place = numbers.indexOf(feature);
    return feature.flagged ? [place, place + numbers.length] : [place];
  });
  return onnx.node('Gather', [onnx.node('Concat', blocks, { axis: 1 }), onnx.constant('int32', order)], { axis: 1 });
}

/** A trained model as an ONNX file that takes raw values and gives labels, for a batch of any size. */
export function exportModel({
  model,
  weights,
  schema,
}: {
  model: Layer;
  weights: Tensors;
  schema: DataSchema;
}): Uint8Array {
  const { columns, classes, shape, target } = schema;
  const metadata = { covey: EXPORT_FORMAT, labels: JSON.stringify(classes), schema: JSON.stringify(schema) };
  const onnx = new OnnxModel({ name: 'covey', metadata });
  const input = columns ? tableInputs(onnx, schema, columns) : onnx.input('input', 'float32', [BATCH, ...shape]);
  // Under a prefix, a layer's "weight" cannot clash with a column's.
  const whole = sequential({ model: predictor(model, schema) });
  const result = appendNetwork(onnx, whole, withPrefix('model.', weights), { name: input, shape });

  const free = (name: string) => (columns?.some((column) => column.name === name) ? `predicted_${name}` : name);
  if (target) onnx.output(free('value'), onnx.reshape(result, [BATCH]), 'float32', [BATCH]);
  else {
    const likeliest = onnx.node('ArgMax', [result], { axis: 1, keepdims: 0 });
    onnx.output(free('probabilities'), result, 'float32', [BATCH, classes.length]);
    onnx.output(free('label'), onnx.node('Gather', [onnx.constant('string', classes), likeliest]), 'string', [BATCH]);
  }
  return onnx.encode().bytes;
}
