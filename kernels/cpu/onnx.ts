import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { bytesOf, countOf, type DType } from '../../shared/tensor.js';
import { type Dim, type Shape, showDim } from '../graph/shape.js';

export const elementTypes = { float32: 1, int32: 6, int64: 7, string: 8, bool: 9, uint32: 12 } as const;
export type ElementType = keyof typeof elementTypes;

/** A bare number is an integer attribute, and an empty list is one of integers. */
export type Attribute =
  number | string | readonly number[] | readonly string[] | { float: number } | { floats: readonly number[] };

type Values = ArrayLike<number> | readonly string[];

export interface OnnxOptions {
  /** The graph's name. */
  name?: string;
  /** The model's `metadata_props`. */
  metadata?: Readonly<Record<string, string>>;
  /** The version of the standard operators: 18 to 20. */
  opset?: number;
}

interface OnnxNode {
  /** An operator's name, after its domain if that is not the standard one. */
  type: string;
  inputs: readonly string[];
  output: string;
  attributes: Readonly<Record<string, Attribute>>;
}

interface Port {
  type: ElementType;
  shape: Shape;
}

const IR_VERSION = 9;
const OPSET = 18;
const ML_OPSET = 3;
const EXTERNAL = 1;

/** Builds an ONNX model. Repeated nodes are shared, and nodes that no output needs are left out. */
export class OnnxModel {
  readonly #nodes = new Map<string, OnnxNode>();
  readonly #constants = new Map<
    string,
    { name: string; type: ElementType; shape: readonly number[]; content: Field[] }
  >();
  readonly #inputs = new Map<string, Port>();
  readonly #outputs = new Map<string, Port>();
  /** The names of constants, by their text. */
  readonly #shared = new Map<string, string>();
  readonly #sizes = new Map<string, string>();

  constructor(private readonly options: OnnxOptions = {}) {}

  input(name: string, type: ElementType, shape: Shape): string {
    this.#inputs.set(name, { type, shape });
    return name;
  }

  output(name: string, value: string, type: ElementType, shape: Shape): void {
    this.#nodes.set(name, { type: 'Identity', inputs: [value], output: name, attributes: {} });
    this.#outputs.set(name, { type, shape });
  }

  node(type: string, inputs: readonly string[], attributes: OnnxNode['attributes'] = {}): string {
    const key = JSON.stringify([type, inputs, attributes]);
    const node = this.#nodes.get(key) ?? { type, inputs, attributes, output: `${type}${this.#nodes.size}` };
    this.#nodes.set(key, node);
    return node.output;
  }

  /** A scalar, or a vector. */
  constant(type: ElementType, value: number | string | Values): string {
    const scalar = typeof value !== 'object';
    const key = `${type} ${type === 'string' ? JSON.stringify(value) : `${scalar} ${value}`}`;
    const name =
      this.#shared.get(key) ?? this.tensor(type, scalar ? [] : [value.length], scalar ? ([value] as Values) : value);
    this.#shared.set(key, name);
    return name;
  }

  /** A constant of any shape. */
  tensor(
    type: ElementType,
    shape: readonly number[],
    values: Values,
    name = `constant${this.#constants.size}`,
  ): string {
    if (values.length !== countOf(shape)) throw new RangeError(`${values.length} values do not fill [${shape}]`);
    if (this.#constants.has(name) || this.#inputs.has(name)) throw new RangeError(`The name "${name}" is taken`);
    this.#constants.set(name, { name, type, shape, content: contentFields(type, values) });
    return name;
  }

  /** A constant whose values lie in the file `location`, from `offset` bytes on. */
  external(name: string, type: DType, shape: readonly number[], location: string, offset: number): string {
    const entries = Object.entries({ location, offset, length: 4 * countOf(shape) });
    const content = entries.map(
      ([key, value]): Field => [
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

  cast(value: string, type: ElementType): string {
    return this.node('Cast', [value], { to: elementTypes[type] });
  }

  /** From here on, the named size is read off an axis of `value`. */
  measure(name: string, value: string, axis: number): void {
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
    const direct = new Map(
      nodes.flatMap(({ type, inputs, output }) =>
        type === 'Identity' && computed.has(inputs[0]) ? [[inputs[0], output] as const] : [],
      ),
    );
    const rename = (name: string) => direct.get(name) ?? name;
    const kept = nodes
      .filter(({ output, inputs }) => needed.has(output) && direct.get(inputs[0]) !== output)
      .map((node) => ({ ...node, inputs: node.inputs.map(rename), output: rename(node.output) }));

    const { name = 'step', metadata = {}, opset = OPSET } = this.options;
    const domains = new Set(['', ...kept.map(({ type }) => domainOf(type))]);
    const graph: Field[] = [
      [2, name],
      ...kept.map((node): Field => [1, nodeFields(node)]),
      ...[...this.#constants.values()]
        .filter(({ name }) => needed.has(name))
        .map(
          ({ name, type, shape, content }): Field => [
            5,
            [...repeated(1, shape), [2, elementTypes[type]], [8, name], ...content],
          ],
        ),
      ...inputs.map(([name, port]): Field => [11, portFields(name, port)]),
      ...[...this.#outputs].map(([name, port]): Field => [12, portFields(name, port)]),
    ];
    const model: Field[] = [
      [1, IR_VERSION],
      [2, 'covey'],
      [7, graph],
      ...[...domains].map(
        (domain): Field => [
          8,
          [
            [1, domain],
            [2, { '': opset, 'ai.onnx.ml': ML_OPSET }[domain] ?? 1],
          ],
        ],
      ),
      ...Object.entries(metadata).map(
        ([key, value]): Field => [
          14,
          [
            [1, key],
            [2, value],
          ],
        ],
      ),
    ];
    return { bytes: write(new BinaryWriter(), model).finish(), inputs: inputs.map(([name]) => name) };
  }
}

type Field = readonly [number, number | string | Uint8Array | { float: number } | Field[]];

const repeated = (tag: number, values: readonly (number | string)[]) => values.map((value): Field => [tag, value]);

const domainOf = (type: string) => type.slice(0, Math.max(type.lastIndexOf('.'), 0));

function contentFields(type: ElementType, values: Values): Field[] {
  if (type === 'string') return repeated(6, values as readonly string[]);
  const numbers = values as ArrayLike<number>;
  const arrays = { float32: Float32Array, int32: Int32Array, uint32: Uint32Array, bool: Uint8Array };
  return [[9, bytesOf(type === 'int64' ? BigInt64Array.from(numbers, BigInt) : new arrays[type](numbers))]];
}

function valueFields(value: Attribute): Field[] {
  const typed = (type: number, fields: Field[]): Field[] => [...fields, [20, type]];
  if (typeof value === 'number') return typed(2, [[3, value]]);
  if (typeof value === 'string') return typed(3, [[4, value]]);
  if ('float' in value) return typed(1, [[2, value]]);
  if ('floats' in value)
    return typed(
      6,
      value.floats.map((float): Field => [7, { float }]),
    );
  return typeof value[0] === 'string' ? typed(8, repeated(9, value)) : typed(7, repeated(8, value));
}

function nodeFields({ type, inputs, output, attributes }: OnnxNode): Field[] {
  const named = Object.entries(attributes).map(([name, value]): Field => [5, [[1, name], ...valueFields(value)]]);
  return [
    ...repeated(1, inputs),
    [2, output],
    [3, output],
    [4, type.slice(type.lastIndexOf('.') + 1)],
    [7, domainOf(type)],
    ...named,
  ];
}

function portFields(name: string, { type, shape }: Port): Field[] {
  const dims = shape.map((dim): Field => [1, [typeof dim === 'number' ? [1, dim] : [2, showDim(dim)]]]);
  return [
    [1, name],
    [
      2,
      [
        [
          1,
          [
            [1, elementTypes[type]],
            [2, dims],
          ],
        ],
      ],
    ],
  ];
}

function write(writer: BinaryWriter, fields: Field[]): BinaryWriter {
  for (const [tag, value] of fields) {
    if (typeof value === 'number') writer.tag(tag, WireType.Varint).int64(value);
    else if (typeof value === 'string') writer.tag(tag, WireType.LengthDelimited).string(value);
    else if (value instanceof Uint8Array) writer.tag(tag, WireType.LengthDelimited).bytes(value);
    else if ('float' in value) writer.tag(tag, WireType.Bit32).float(value.float);
    else write(writer.tag(tag, WireType.LengthDelimited).fork(), value).join();
  }
  return writer;
}
