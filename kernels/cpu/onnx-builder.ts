import { countBytes, countElements, type DType } from '../../shared/tensor/tensor.js';
import type { Dim, Shape } from '../graph/shape.js';
import {
  encodeOnnxModel,
  externalData,
  type Initializer,
  inlineData,
  type NodeDefinition,
  type OnnxElementType,
  type TensorValues,
  type ValueInfo,
} from './onnx-encode.js';
import { DataType } from './onnx-proto.js';

export interface OnnxBuilderOptions {
  /** The graph's name. */
  name?: string;
  /** The model's `metadata_props`. */
  metadata?: Readonly<Record<string, string>>;
  /** The version of the standard operators: 18 to 20. */
  opset?: number;
}

const DEFAULT_OPSET = 18;

/** Builds an ONNX model. Repeated nodes are shared, and nodes that no output needs are left out. */
export class OnnxModelBuilder {
  readonly #nodes = new Map<string, NodeDefinition>();
  readonly #constants = new Map<string, Initializer>();
  readonly #inputs = new Map<string, ValueInfo>();
  readonly #outputs = new Map<string, ValueInfo>();
  /** The names of constants, by their text. */
  readonly #constantNames = new Map<string, string>();
  readonly #sizes = new Map<string, string>();

  constructor(private readonly options: OnnxBuilderOptions = {}) {}

  input(name: string, type: OnnxElementType, shape: Shape): string {
    this.#inputs.set(name, { name, type, shape });
    return name;
  }

  output(name: string, value: string, type: OnnxElementType, shape: Shape): void {
    this.#nodes.set(name, { type: 'Identity', inputs: [value], output: name, attributes: {} });
    this.#outputs.set(name, { name, type, shape });
  }

  node(type: string, inputs: readonly string[], attributes: NodeDefinition['attributes'] = {}): string {
    const key = JSON.stringify([type, inputs, attributes]);
    const node = this.#nodes.get(key) ?? { type, inputs, attributes, output: `${type}${this.#nodes.size}` };
    this.#nodes.set(key, node);
    return node.output;
  }

  /** A scalar, or a vector. */
  constant(type: OnnxElementType, value: number | string | TensorValues): string {
    const scalar = typeof value !== 'object';
    const key = `${type} ${type === 'string' ? JSON.stringify(value) : `${scalar} ${value}`}`;
    const name =
      this.#constantNames.get(key) ??
      this.tensor(type, scalar ? [] : [value.length], scalar ? ([value] as TensorValues) : value);
    this.#constantNames.set(key, name);
    return name;
  }

  /** A constant of any shape. */
  tensor(
    type: OnnxElementType,
    shape: readonly number[],
    values: TensorValues,
    name = `constant${this.#constants.size}`,
  ): string {
    if (values.length !== countElements(shape)) throw new RangeError(`${values.length} values do not fill [${shape}]`);
    if (this.#constants.has(name) || this.#inputs.has(name)) throw new RangeError(`The name "${name}" is taken`);
    this.#constants.set(name, { name, type, shape, data: inlineData(type, values) });
    return name;
  }

  /** A constant whose values stay in the file `location`, starting at byte `offset`. */
  external(name: string, type: DType, shape: readonly number[], location: string, offset: number): string {
    const data = externalData(location, offset, countBytes({ dtype: type, shape }));
    this.#constants.set(name, { name, type, shape, data });
    return name;
  }

  cast(value: string, type: OnnxElementType): string {
    return this.node('Cast', [value], { to: DataType[type] });
  }

  /** From here on, the named size is read off an axis of `value`. */
  bindSizeToAxis(name: string, value: string, axis: number): void {
    this.#sizes.set(name, this.node('Shape', [value], { start: axis, end: axis + 1 }));
  }

  /**
   * A shape as an int64 vector. Each named size that is not bound to an axis becomes an input of the model,
   * `size:<name>`.
   */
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

  /** The model as a ModelProto, and the names of the inputs that it reads. */
  encode(): { bytes: Uint8Array; inputs: string[] } {
    const needed = new Set(this.#outputs.keys());
    const nodes = [...this.#nodes.values()];
    for (const { output, inputs } of nodes.toReversed())
      if (needed.has(output)) for (const input of inputs) needed.add(input);
    const inputs = [...this.#inputs.values()].filter(({ name }) => needed.has(name));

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

    const { name: graphName = 'step', metadata = {}, opset = DEFAULT_OPSET } = this.options;
    const bytes = encodeOnnxModel({
      graphName,
      opset,
      metadata,
      nodes: liveNodes,
      initializers: [...this.#constants.values()].filter(({ name }) => needed.has(name)),
      inputs,
      outputs: [...this.#outputs.values()],
    });
    return { bytes, inputs: inputs.map(({ name }) => name) };
  }
}
