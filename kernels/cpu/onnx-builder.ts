import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { asBytes, countElements, type DType } from '../../shared/tensor/tensor.js';
import { type Dim, formatDim, type Shape } from '../graph/shape.js';

export const onnxElementTypes = { float32: 1, int32: 6, int64: 7, string: 8, bool: 9, uint32: 12 } as const;
export type OnnxElementType = keyof typeof onnxElementTypes;

/** A bare number is an integer attribute, and an empty list is one of integers. */
export type OnnxAttributeValue =
  number | string | readonly number[] | readonly string[] | { float: number } | { floats: readonly number[] };

type Values = ArrayLike<number> | readonly string[];

export interface OnnxBuilderOptions {
  /** The graph's name. */
  name?: string;
  /** The model's `metadata_props`. */
  metadata?: Readonly<Record<string, string>>;
  /** The version of the standard operators: 18 to 20. */
  opset?: number;
}

interface BuilderNode {
  /** An operator's name, after its domain if that is not the standard one. */
  type: string;
  inputs: readonly string[];
  output: string;
  attributes: Readonly<Record<string, OnnxAttributeValue>>;
}

interface PortType {
  type: OnnxElementType;
  shape: Shape;
}

const IR_VERSION = 9;
const OPSET = 18;
const ML_OPSET = 3;
const EXTERNAL = 1;

/** Builds an ONNX model. Repeated nodes are shared, and nodes that no output needs are left out. */
export class OnnxModelBuilder {
  readonly #nodes = new Map<string, BuilderNode>();
  readonly #constants = new Map<
    string,
    { name: string; type: OnnxElementType; shape: readonly number[]; content: ProtoField[] }
  >();
  readonly #inputs = new Map<string, PortType>();
  readonly #outputs = new Map<string, PortType>();
  /** The names of constants, by their text. */
  readonly #constantNames = new Map<string, string>();
  readonly #sizes = new Map<string, string>();

  constructor(private readonly options: OnnxBuilderOptions = {}) {}

  input(name: string, type: OnnxElementType, shape: Shape): string {
    this.#inputs.set(name, { type, shape });
    return name;
  }

  output(name: string, value: string, type: OnnxElementType, shape: Shape): void {
    this.#nodes.set(name, { type: 'Identity', inputs: [value], output: name, attributes: {} });
    this.#outputs.set(name, { type, shape });
  }

  node(type: string, inputs: readonly string[], attributes: BuilderNode['attributes'] = {}): string {
    const key = JSON.stringify([type, inputs, attributes]);
    const node = this.#nodes.get(key) ?? { type, inputs, attributes, output: `${type}${this.#nodes.size}` };
    this.#nodes.set(key, node);
    return node.output;
  }

  /** A scalar, or a vector. */
  constant(type: OnnxElementType, value: number | string | Values): string {
    const scalar = typeof value !== 'object';
    const key = `${type} ${type === 'string' ? JSON.stringify(value) : `${scalar} ${value}`}`;
    const name =
      this.#constantNames.get(key) ??
      this.tensor(type, scalar ? [] : [value.length], scalar ? ([value] as Values) : value);
    this.#constantNames.set(key, name);
    return name;
  }

  /** A constant of any shape. */
  tensor(
    type: OnnxElementType,
    shape: readonly number[],
    values: Values,
    name = `constant${this.#constants.size}`,
  ): string {
    if (values.length !== countElements(shape)) throw new RangeError(`${values.length} values do not fill [${shape}]`);
    if (this.#constants.has(name) || this.#inputs.has(name)) throw new RangeError(`The name "${name}" is taken`);
    this.#constants.set(name, { name, type, shape, content: contentFields(type, values) });
    return name;
  }

  /** A constant whose values lie in the file `location`, from `offset` bytes on. */
  external(name: string, type: DType, shape: readonly number[], location: string, offset: number): string {
    const entries = Object.entries({ location, offset, length: 4 * countElements(shape) });
    const content = entries.map(
      ([key, value]): ProtoField => [
        13,
        [
          [1, key],
          [2, String(value)],
        ],
      ],
    );
    this.#constants.set(name, { name, type, shape, content: [...content, [14, EXTERNAL]] });
    return name;
  }

  cast(value: string, type: OnnxElementType): string {
    return this.node('Cast', [value], { to: onnxElementTypes[type] });
  }

  /** From here on, the named size is read off an axis of `value`. */
  bindSizeToAxis(name: string, value: string, axis: number): void {
    this.#sizes.set(name, this.node('Shape', [value], { start: axis, end: axis + 1 }));
  }

  /** An int64 vector. Each named size that is not measured becomes an input of the model, `size:<name>`. */
  shape(shape: Shape): string {
    if (shape.every((dim) => typeof dim === 'number')) return this.constant('int64', shape);
    const vector = (dim: Dim) =>
      typeof dim === 'number'
        ? this.constant('int64', [dim])
        : dim.names.reduce(
            (length, name) =>
              this.node('Mul', [length, this.#sizes.get(name) ?? this.input(`size:${name}`, 'int64', [1])]),
            this.constant('int64', [dim.factor]),
          );
    return this.node('Concat', shape.map(vector), { axis: 0 });
  }

  reshape(value: string, shape: Shape): string {
    const inferable = shape.filter((dim) => typeof dim !== 'number').length === 1;
    return this.node('Reshape', [
      value,
      this.shape(inferable ? shape.map((dim) => (typeof dim === 'number' ? dim : -1)) : shape),
    ]);
  }

  /** The model as a ModelProto, and the names of the inputs that it reads. Field numbers are those of onnx.proto. */
  encode(): { bytes: Uint8Array; inputs: string[] } {
    const needed = new Set(this.#outputs.keys());
    const nodes = [...this.#nodes.values()];
    for (const { output, inputs } of nodes.toReversed())
      if (needed.has(output)) for (const input of inputs) needed.add(input);
    const inputs = [...this.#inputs].filter(([name]) => needed.has(name));

    // An Identity copies, so where it can, a node writes straight to its output's name.
    const computed = new Set(nodes.map(({ output }) => output));
    const outputAliases = new Map(
      nodes.flatMap(({ type, inputs, output }) =>
        type === 'Identity' && computed.has(inputs[0]) ? [[inputs[0], output] as const] : [],
      ),
    );
    const rename = (name: string) => outputAliases.get(name) ?? name;
    const liveNodes = nodes
      .filter(({ output, inputs }) => needed.has(output) && outputAliases.get(inputs[0]) !== output)
      .map((node) => ({ ...node, inputs: node.inputs.map(rename), output: rename(node.output) }));

    const { name = 'step', metadata = {}, opset = OPSET } = this.options;
    const domains = new Set(['', ...liveNodes.map(({ type }) => operatorDomain(type))]);
    const graph: ProtoField[] = [
      [2, name],
      ...liveNodes.map((node): ProtoField => [1, nodeFields(node)]),
      ...[...this.#constants.values()]
        .filter(({ name }) => needed.has(name))
        .map(
          ({ name, type, shape, content }): ProtoField => [
            5,
            [...repeated(1, shape), [2, onnxElementTypes[type]], [8, name], ...content],
          ],
        ),
      ...inputs.map(([name, port]): ProtoField => [11, portFields(name, port)]),
      ...[...this.#outputs].map(([name, port]): ProtoField => [12, portFields(name, port)]),
    ];
    const model: ProtoField[] = [
      [1, IR_VERSION],
      [2, 'covey'],
      [7, graph],
      ...[...domains].map(
        (domain): ProtoField => [
          8,
          [
            [1, domain],
            [2, { '': opset, 'ai.onnx.ml': ML_OPSET }[domain] ?? 1],
          ],
        ],
      ),
      ...Object.entries(metadata).map(
        ([key, value]): ProtoField => [
          14,
          [
            [1, key],
            [2, value],
          ],
        ],
      ),
    ];
    return { bytes: writeFields(new BinaryWriter(), model).finish(), inputs: inputs.map(([name]) => name) };
  }
}

type ProtoField = readonly [number, number | string | Uint8Array | { float: number } | ProtoField[]];

const repeated = (tag: number, values: readonly (number | string)[]) => values.map((value): ProtoField => [tag, value]);

const operatorDomain = (type: string) => type.slice(0, Math.max(type.lastIndexOf('.'), 0));

function contentFields(type: OnnxElementType, values: Values): ProtoField[] {
  if (type === 'string') return repeated(6, values as readonly string[]);
  const numbers = values as ArrayLike<number>;
  const arrays = { float32: Float32Array, int32: Int32Array, uint32: Uint32Array, bool: Uint8Array };
  return [[9, asBytes(type === 'int64' ? BigInt64Array.from(numbers, BigInt) : new arrays[type](numbers))]];
}

function attributeValueFields(value: OnnxAttributeValue): ProtoField[] {
  const typed = (type: number, fields: ProtoField[]): ProtoField[] => [...fields, [20, type]];
  if (typeof value === 'number') return typed(2, [[3, value]]);
  if (typeof value === 'string') return typed(3, [[4, value]]);
  if ('float' in value) return typed(1, [[2, value]]);
  if ('floats' in value)
    return typed(
      6,
      value.floats.map((float): ProtoField => [7, { float }]),
    );
  return typeof value[0] === 'string' ? typed(8, repeated(9, value)) : typed(7, repeated(8, value));
}

function nodeFields({ type, inputs, output, attributes }: BuilderNode): ProtoField[] {
  const attributeFields = Object.entries(attributes).map(
    ([name, value]): ProtoField => [5, [[1, name], ...attributeValueFields(value)]],
  );
  return [
    ...repeated(1, inputs),
    [2, output],
    [3, output],
    [4, type.slice(type.lastIndexOf('.') + 1)],
    [7, operatorDomain(type)],
    ...attributeFields,
  ];
}

function portFields(name: string, { type, shape }: PortType): ProtoField[] {
  const dims = shape.map((dim): ProtoField => [1, [typeof dim === 'number' ? [1, dim] : [2, formatDim(dim)]]]);
  return [
    [1, name],
    [
      2,
      [
        [
          1,
          [
            [1, onnxElementTypes[type]],
            [2, dims],
          ],
        ],
      ],
    ],
  ];
}

function writeFields(writer: BinaryWriter, fields: ProtoField[]): BinaryWriter {
  for (const [tag, value] of fields) {
    if (typeof value === 'number') writer.tag(tag, WireType.Varint).int64(value);
    else if (typeof value === 'string') writer.tag(tag, WireType.LengthDelimited).string(value);
    else if (value instanceof Uint8Array) writer.tag(tag, WireType.LengthDelimited).bytes(value);
    else if ('float' in value) writer.tag(tag, WireType.Bit32).float(value.float);
    else writeFields(writer.tag(tag, WireType.LengthDelimited).fork(), value).join();
  }
  return writer;
}
