import { getObjective } from '../../datasets/objectives/index.js';
import { type DataSchema, encodedFeatureWidth, type FeatureSpec, featuresInFileOrder } from '../../datasets/schema.js';
import { BATCH } from '../../datasets/symbolic-batch-size.js';
import { DATE_PERIODS } from '../../datasets/tables/dates.js';
import { TEXT_NORM, wordPattern } from '../../datasets/word-hashing.js';
import { OnnxModelBuilder } from '../../kernels/cpu/onnx-builder.js';
import { type Dim, multiplyDims, symbolic } from '../../kernels/graph/shape.js';
import { appendNetwork } from '../../models/classifiers/onnx/append-network.js';
import type { Predictor } from '../../models/classifiers/predictor.js';
import type { Classifier } from '../../models/classifiers/zoo.js';
import { sequential } from '../../models/nn/layer.js';
import { PADDING_ID } from '../../models/pretrained/network.js';
import { range } from '../../shared/math.js';
import { withPrefix } from '../../shared/objects.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { type TrainedClassifier, withPredictionHead } from './prediction.js';

// The steps of datasets/encoding.ts once more, as ONNX operators.

type FeatureOfType<Type> = Extract<FeatureSpec, { type: Type }>;
type ExportedModel = TrainedClassifier & { model: Pick<Classifier, 'encoder' | 'predictor'> };
type CategoryValues = Pick<FeatureOfType<'category'>, 'values' | 'ignoreCase'>;

const EXPORT_FORMAT = '1';

/** A value's usual spellings, as they are once their ASCII letters are in lower case. */
function listLowerCaseKeys(value: string): string[] {
  const lower = value.toLowerCase();
  const capitalize = (pattern: RegExp) => lower.replace(pattern, (letter) => letter.toUpperCase());
  return [value, lower, value.toUpperCase(), capitalize(/^./u), capitalize(/(?<!\p{L})\p{L}/gu)]
    .filter((spelling) => spelling.toLowerCase() === lower)
    .map((spelling) => spelling.replace(/[A-Z]+/g, (letters) => letters.toLowerCase()));
}

class OnnxPreprocessor {
  /** Covey ignores their letter case, and a lookup cannot. */
  readonly #missingMarkers: string[];

  constructor(
    private readonly onnx: OnnxModelBuilder,
    /** The number of a table's rows in a batch. A window has one for each step. */
    private readonly rows: Dim,
    missingValues: readonly string[],
  ) {
    this.#missingMarkers = [
      ...new Set(['', ...missingValues.flatMap((each) => [each, each.toLowerCase(), each.toUpperCase()])]),
    ];
  }

  /** `[batch, n]` to the n scaled values and then their n flags. */
  encodeNumbers(matrix: string, features: readonly FeatureOfType<'number'>[]): string {
    const { onnx } = this;
    const missing = this.#findMissing(matrix);
    return onnx.node('Concat', [this.#scale(matrix, missing, features), onnx.cast(missing, 'float32')], { axis: 1 });
  }

  /** ONNX cannot parse a date, so `column` has days since 1970. */
  encodeDate(column: string, feature: FeatureOfType<'date'>): string {
    const { onnx } = this;
    const days = onnx.reshape(column, [this.rows, 1]);
    const missing = onnx.node('IsNaN', [days]);
    const waves = DATE_PERIODS.flatMap((period) => {
      const phase = onnx.node('Mod', [days, this.#float(period)], { fmod: 1 });
      const angle = onnx.node('Mul', [phase, this.#float((2 * Math.PI) / period)]);
      return ['Sin', 'Cos'].map((wave) => onnx.node('Where', [missing, this.#float(0), onnx.node(wave, [angle])]));
    });
    const flag = feature.flagged ? [onnx.cast(missing, 'float32')] : [];
    return onnx.node('Concat', [this.#scale(days, missing, [feature]), ...flag, ...waves], { axis: 1 });
  }

  /** A column as `readTable` gives it, `[batch, 1]`. */
  readRawColumn(column: string, feature: FeatureSpec): string {
    const { onnx } = this;
    const toNaN = (missing: string, values: string) => onnx.node('Where', [missing, this.#float(Number.NaN), values]);
    if (feature.type === 'category') {
      const codes = onnx.cast(this.#findCategoryCodes(column, feature), 'float32');
      return toNaN(onnx.node('Less', [codes, this.#float(0)]), codes);
    }
    const values = onnx.reshape(column, [this.rows, 1]);
    return feature.type === 'number' ? toNaN(this.#findMissing(values), values) : values;
  }

  encodeCategory(column: string, feature: CategoryValues): string {
    const { onnx } = this;
    const indices = onnx.constant('int64', range(feature.values.length + 1));
    return onnx.cast(onnx.node('Equal', [this.#findCategoryCodes(column, feature), indices]), 'float32');
  }

  /** `[batch, 1]`, with -1 for a missing value. */
  #findCategoryCodes(column: string, { values, ignoreCase }: CategoryValues): string {
    const { onnx } = this;
    const listKeys = ignoreCase ? listLowerCaseKeys : (value: string) => [value];
    const codesByKey = new Map([
      ...values.flatMap((value, code) => listKeys(value).map((key) => [key, code] as const)),
      ...this.#missingMarkers.flatMap(listKeys).map((key) => [key, -1] as const),
    ]);
    const codes = onnx.node('ai.onnx.ml.LabelEncoder', [ignoreCase ? this.#toLowerCase(column) : column], {
      keys_strings: [...codesByKey.keys()],
      values_int64s: [...codesByKey.values()],
      default_int64: values.length,
    });
    return onnx.reshape(codes, [this.rows, 1]);
  }

  /** Standard ONNX has no hash, so this takes two of ONNX Runtime's own operators. */
  encodeText(column: string, { buckets }: FeatureOfType<'text'>): string {
    const { onnx } = this;
    const lower = this.#toLowerCase(column);
    // A batch of empty texts would give an empty tensor, so a word goes with them, and is cut off again.
    const withSentinel = onnx.node('Concat', [onnx.constant('string', ['a']), lower], { axis: 0 });
    const tokenexp = wordPattern((script) => script);
    const words = onnx.node('com.microsoft.Tokenizer', [withSentinel], {
      tokenexp,
      mark: 0,
      mincharnum: 1,
      pad_value: '',
    });
    const paddedHashes = onnx.cast(onnx.node('com.microsoft.MurmurHash3', [words], { seed: 0, positive: 1 }), 'int64');
    const hashes = onnx.node('Slice', [
      paddedHashes,
      onnx.constant('int64', [1]),
      onnx.constant('int64', [2 ** 53 - 1]),
    ]);
    // Padding hashes to 0.
    const isWord = onnx.cast(onnx.node('Greater', [hashes, onnx.constant('int64', 0)]), 'float32');
    const zeros = onnx.node('Expand', [this.#float(0), onnx.shape([this.rows, buckets])]);
    const indices = onnx.node('Mod', [hashes, onnx.constant('int64', buckets)]);
    const hits = onnx.node('Sign', [
      onnx.node('ScatterElements', [zeros, indices, isWord], { axis: 1, reduction: 'add' }),
    ]);
    const count = onnx.node('Max', [onnx.node('ReduceSum', [hits, onnx.constant('int64', [1])]), this.#float(1)]);
    const presenceScale = onnx.node('Mul', [this.encodeCategory(column, { values: [] }), this.#float(TEXT_NORM)]);
    return onnx.node('Mul', [hits, onnx.node('Div', [presenceScale, onnx.node('Sqrt', [count])])]);
  }

  #findMissing(matrix: string): string {
    const { onnx } = this;
    return this.#missingMarkers
      .filter((marker) => marker && Number.isFinite(Number(marker)))
      .map((marker) => onnx.node('Equal', [matrix, this.#float(Number(marker))]))
      .reduce((a, b) => onnx.node('Or', [a, b]), onnx.node('IsNaN', [matrix]));
  }

  #scale(matrix: string, missing: string, features: readonly FeatureOfType<'number' | 'date'>[]): string {
    const { onnx } = this;
    const means = this.#float(features.map(({ mean }) => mean));
    const deviations = this.#float(features.map(({ deviation }) => deviation));
    let scaled = onnx.node('Div', [onnx.node('Sub', [matrix, means]), deviations]);
    if (features.some(({ clip }) => clip)) {
      const limits = this.#float(features.map(({ clip = Infinity }) => clip));
      scaled = onnx.node('Max', [onnx.node('Min', [scaled, limits]), onnx.node('Neg', [limits])]);
    }
    return onnx.node('Where', [missing, this.#float(0), scaled]);
  }

  /** Changes only ASCII letters, since any other locale may not be installed. */
  #toLowerCase(column: string): string {
    return this.onnx.node('StringNormalizer', [column], {
      case_change_action: 'LOWER',
      is_case_sensitive: 1,
      locale: 'C',
    });
  }

  #float(value: number | number[]): string {
    return this.onnx.constant('float32', value);
  }
}

/**
 * A table of numbers is one matrix, in the order of its file. Any other has an input for each column. Windows add
 * an axis of steps after the batch.
 */
function declareTableInputs(onnx: OnnxModelBuilder, schema: DataSchema): string[] {
  const steps = schema.shape.slice(0, -1);
  const features = featuresInFileOrder(schema);
  const inputs = features.every(({ type }) => type === 'number')
    ? [onnx.input('input', 'float32', [BATCH, ...steps, features.length])]
    : features.map(({ name, type }) =>
        onnx.input(name, type === 'number' || type === 'date' ? 'float32' : 'string', [BATCH, ...steps]),
      );
  onnx.bindSizeToAxis('batch', inputs[0], 0);
  return inputs;
}

/** The table as `readTable` gives it, `[batch, columns]`. */
function addRawTableInputs(onnx: OnnxModelBuilder, schema: DataSchema): string {
  const [matrix] = declareTableInputs(onnx, schema);
  const preprocessor = new OnnxPreprocessor(onnx, BATCH, schema.reading?.missingValues ?? []);
  const inFileOrder = featuresInFileOrder(schema);
  const isMatrix = inFileOrder.every(({ type }) => type === 'number');
  const columns = (schema.columns ?? []).map((feature) => {
    const position = onnx.constant('int32', inFileOrder.indexOf(feature));
    const column = isMatrix ? onnx.node('Gather', [matrix, position], { axis: 1 }) : feature.name;
    return preprocessor.readRawColumn(column, feature);
  });
  return onnx.node('Concat', columns, { axis: 1 });
}

/** The table as a network takes it. */
function addTableInputs(onnx: OnnxModelBuilder, schema: DataSchema, features: readonly FeatureSpec[]): string {
  const steps = schema.shape.slice(0, -1);
  const rows = multiplyDims([BATCH, ...steps]);
  const mergeSteps = (input: string, ...rest: number[]) =>
    steps.length > 0 ? onnx.reshape(input, [rows, ...rest]) : input;
  const preprocessor = new OnnxPreprocessor(onnx, rows, schema.reading?.missingValues ?? []);
  const numbers = featuresInFileOrder(schema).filter((feature) => feature.type === 'number');
  const nonNumeric = features.filter((feature) => feature.type !== 'number');
  const inputs = declareTableInputs(onnx, schema);
  const matrix = () =>
    nonNumeric.length
      ? onnx.node(
          'Concat',
          numbers.map(({ name }) => onnx.reshape(name, [rows, 1])),
          { axis: 1 },
        )
      : mergeSteps(inputs[0], numbers.length);
  const blocks = [
    ...(numbers.length ? [preprocessor.encodeNumbers(matrix(), numbers)] : []),
    ...nonNumeric.map((each) => {
      if (each.type === 'date') return preprocessor.encodeDate(each.name, each);
      return each.type === 'text'
        ? preprocessor.encodeText(mergeSteps(each.name), each)
        : preprocessor.encodeCategory(mergeSteps(each.name), each);
    }),
  ];

  let nextColumn = 2 * numbers.length;
  const order = features.flatMap((feature) => {
    if (feature.type !== 'number') return range(encodedFeatureWidth(feature)).map(() => nextColumn++);
    const index = numbers.indexOf(feature);
    return feature.flagged ? [index, index + numbers.length] : [index];
  });
  const encoded = onnx.node('Gather', [onnx.node('Concat', blocks, { axis: 1 }), onnx.constant('int32', order)], {
    axis: 1,
  });
  return steps.length > 0 ? onnx.reshape(encoded, [BATCH, ...schema.shape]) : encoded;
}

/** What a tokenizer of transformers gives. Standard ONNX has no operator that could tokenise. */
function addTokenInputs(onnx: OnnxModelBuilder) {
  const time = symbolic('time');
  const [ids, mask] = ['input_ids', 'attention_mask'].map((name) => onnx.input(name, 'int64', [BATCH, time]));
  onnx.bindSizeToAxis('time', ids, 1);
  const isToken = onnx.node('Greater', [mask, onnx.constant('int64', 0)]);
  const name = onnx.node('Where', [isToken, onnx.cast(ids, 'float32'), onnx.constant('float32', PADDING_ID)]);
  return { name, shape: [time] };
}

function addInputs(onnx: OnnxModelBuilder, { encoder }: Pick<Classifier, 'encoder'>, schema: DataSchema) {
  if (encoder?.text) return addTokenInputs(onnx);
  const { columns, shape } = schema;
  return {
    name: columns ? addTableInputs(onnx, schema, columns) : onnx.input('input', 'float32', [BATCH, ...shape]),
    shape,
  };
}

function addNetwork(onnx: OnnxModelBuilder, { model, weights, schema }: ExportedModel): string {
  const input = addInputs(onnx, model, schema);
  // Under a prefix, a layer's "weight" cannot clash with a column's.
  const network = sequential({ model: withPredictionHead(model, schema) });
  return appendNetwork(onnx, network, withPrefix('model.', weights), input);
}

function addPredictor(onnx: OnnxModelBuilder, predictor: Predictor, weights: Tensors, schema: DataSchema): string {
  const outputs = predictor.addOnnxNodes(onnx, weights, addRawTableInputs(onnx, schema));
  const head = withPredictionHead(sequential({}), schema);
  return appendNetwork(onnx, head, {}, { name: outputs, shape: [getObjective(schema).countOutputs(schema)] });
}

/** A trained model as an ONNX file that takes raw values and gives labels, for a batch of any size. */
export function exportOnnx(trained: ExportedModel): Uint8Array {
  const { model, weights, schema } = trained;
  const { columns, classes } = schema;
  const metadata = { covey: EXPORT_FORMAT, labels: JSON.stringify(classes), schema: JSON.stringify(schema) };
  const onnx = new OnnxModelBuilder({ name: 'covey', metadata });
  const result = model.predictor ? addPredictor(onnx, model.predictor, weights, schema) : addNetwork(onnx, trained);

  const uniqueOutputName = (name: string) =>
    columns?.some((column) => column.name === name) ? `predicted_${name}` : name;
  const objective = getObjective(schema);
  objective.addOnnxOutputs(onnx, result, objective.outputNames.map(uniqueOutputName), schema);
  return onnx.encode().bytes;
}
