import { countElements } from '../../shared/tensor/tensor.js';
import type { Dim, Shape } from '../graph/shape.js';
import {
  countStoredBytes,
  encodeOnnxModel,
  externalData,
  type GraphDescription,
  type Initializer,
  type InlineType,
  inlineData,
  type NodeDefinition,
  type OnnxElementType,
  type StoredType,
  type TensorValues,
  type ValueInfo,
} from './onnx-encode.js';
import { forceOrder, listReads } from './onnx-order.js';
import { DataType } from './onnx-proto.js';

export interface OnnxBuilderOptions {
  /** The graph's name. */
  name?: string;
  /** The model's `metadata_props`. */
  metadata?: Readonly<Record<string, string>>;
  /** The version of the standard operators: 18 to 20. */
  opset?: number;
  /** Starts the names of values. A loop's body needs names of its own. */
  prefix?: string;
}

const DEFAULT_OPSET = 18;

/** Builds an ONNX model. Repeated nodes are shared, and nodes that no output needs are left out. */
export class OnnxModelBuilder {
  readonly #nodes: NodeDefinition[] = [];
  readonly #constants = new Map<string, Initializer>();
  readonly #inputs = new Map<string, ValueInfo>();
  readonly #outputs = new Map<string, ValueInfo>();
  readonly #declared = new Map<string, ValueInfo>();
  /** The names of nodes' results and of constants, by their text. */
  readonly #sharedNames = new Map<string, string>();
  readonly #sizes = new Map<string, string>();

  constructor(private readonly options: OnnxBuilderOptions = {}) {}

  input(name: string, type: OnnxElementType, shape?: Shape): string {
    this.#inputs.set(name, { name, type, shape });
    return name;
  }

  output(name: string, value: string, type: OnnxElementType, shape?: Shape): void {
    this.#nodes.push({ type: 'Identity', inputs: [value], outputs: [name], attributes: {} });
    this.#outputs.set(name, { name, type, shape });
  }

  /** Where ONNX Runtime knows no shapes, it takes quadratic time to plan a graph's buffers. */
  declareShape(name: string, type: OnnxElementType, shape: Shape): void {
    this.#declared.set(name, { name, type, shape });
  }

  node(type: string, inputs: readonly string[], attributes: NodeDefinition['attributes'] = {}): string {
    const key = JSON.stringify([type, inputs, attributes]);
    const name = this.#sharedNames.get(key) ?? this.unsharedNode(type, inputs, attributes);
    this.#sharedNames.set(key, name);
    return name;
  }

  /** A node that is computed anew even if there is an equal one, so that the other's result need not stay in memory. */
  unsharedNode(type: string, inputs: readonly string[], attributes: NodeDefinition['attributes'] = {}): string {
    const name = this.#nameNode(type);
    this.#nodes.push({ type, inputs, attributes, outputs: [name] });
    return name;
  }

  splitLastAxis(value: string, lengths: Shape): string[] {
    const inputs = [value, this.shape(lengths)];
    const name = this.#nameNode('Split');
    const outputs = lengths.map((_, i) => `${name}:${i}`);
    this.#nodes.push({ type: 'Split', inputs, attributes: { axis: -1 }, outputs });
    return outputs;
  }

  /**
   * Runs `body` for `turns` turns, and returns the last of the float32 values that each turn hands to the next. `turns` and
   * `turn` are int64 scalars. The body may read this graph's values.
   */
  loop(
    turns: string,
    initial: readonly string[],
    body: (model: OnnxModelBuilder, turn: string, carried: string[]) => string[],
  ): string[] {
    const name = this.#nameNode('Loop');
    const inner = new OnnxModelBuilder({ name, prefix: `${name}/` });
    const turn = inner.input(`${name}/turn`, 'int64', []);
    inner.output(`${name}/goesOn`, inner.input(`${name}/runs`, 'bool', []), 'bool', []);
    const carried = initial.map((_, i) => inner.input(`${name}/before${i}`, 'float32'));
    for (const [i, value] of body(inner, turn, carried).entries()) inner.output(`${name}/after${i}`, value, 'float32');
    const graph = { ...inner.#describeGraph(), inputs: [...inner.#inputs.values()] };
    const outputs = initial.map((_, i) => `${name}:${i}`);
    this.#nodes.push({ type: 'Loop', inputs: [turns, '', ...initial], attributes: { body: { graph } }, outputs });
    return outputs;
  }

  /** A scalar, or a vector. */
  constant(type: InlineType, value: number | string | TensorValues): string {
    const scalar = typeof value !== 'object';
    const key = `${type} ${type === 'string' ? JSON.stringify(value) : `${scalar} ${value}`}`;
    const name =
      this.#sharedNames.get(key) ??
      this.tensor(type, scalar ? [] : [value.length], scalar ? ([value] as TensorValues) : value);
    this.#sharedNames.set(key, name);
    return name;
  }

  /** A constant of any shape. */
  tensor(
    type: InlineType,
    shape: readonly number[],
    values: TensorValues,
    name = `${this.options.prefix ?? ''}constant${this.#constants.size}`,
  ): string {
    if (values.length !== countElements(shape)) throw new RangeError(`${values.length} values do not fill [${shape}]`);
    if (this.#constants.has(name) || this.#inputs.has(name)) throw new RangeError(`The name "${name}" is taken`);
    this.#constants.set(name, { name, type, shape, data: inlineData(type, values) });
    return name;
  }

  /** A float32 constant that is made when its name is first asked for. */
  namedTensor(name: string, make: () => { shape: readonly number[]; values: TensorValues }): string {
    if (this.#constants.has(name)) return name;
    const { shape, values } = make();
    return this.tensor('float32', shape, values, name);
  }

  /** A constant whose values stay in the file `location`, starting at byte `offset`. */
  external(name: string, type: StoredType, shape: readonly number[], location: string, offset: number): string {
    const data = externalData(location, offset, countStoredBytes({ type, shape }));
    this.#constants.set(name, { name, type, shape, data });
    return name;
  }

  cast(value: string, type: OnnxElementType, { shared = true } = {}): string {
    const attributes = { to: DataType[type] };
    return shared ? this.node('Cast', [value], attributes) : this.unsharedNode('Cast', [value], attributes);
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

  /**
   * The model as a ModelProto, and the names of the inputs that it reads. With `ordered`, ONNX Runtime runs the nodes in the
   * order in which they were added.
   */
  encode({ ordered = false } = {}): { bytes: Uint8Array; inputs: string[] } {
    const { metadata = {}, opset = DEFAULT_OPSET } = this.options;
    const graph = this.#describeGraph();
    return {
      bytes: encodeOnnxModel({ graph: ordered ? forceOrder(graph) : graph, opset, metadata }),
      inputs: graph.inputs.map(({ name }) => name),
    };
  }

  #nameNode(type: string): string {
    return `${this.options.prefix ?? ''}${type}${this.#nodes.length}`;
  }

  #describeGraph(): GraphDescription {
    const needed = new Set(this.#outputs.keys());
    const isNeeded = ({ outputs }: NodeDefinition) => outputs.some((output) => needed.has(output));
    for (const node of this.#nodes.toReversed())
      if (isNeeded(node)) for (const name of listReads(node)) needed.add(name);
    const nodes = this.#nodes.filter(isNeeded);

    // An output's Identity copies, so where it can, a node writes straight to the output's name. A loop's body would miss that.
    const renamable = new Set(nodes.flatMap(({ outputs }) => outputs));
    for (const node of nodes) if (node.type === 'Loop') for (const name of listReads(node)) renamable.delete(name);
    const outputAliases = new Map(
      nodes.flatMap(({ inputs: [value], outputs: [name] }) =>
        this.#outputs.has(name) && renamable.has(value) ? [[value, name] as const] : [],
      ),
    );
    const rename = (name: string) => outputAliases.get(name) ?? name;
    return {
      name: this.options.name ?? 'step',
      nodes: nodes
        .filter(({ inputs, outputs }) => outputAliases.get(inputs[0]) !== outputs[0])
        .map((node) => ({ ...node, inputs: node.inputs.map(rename), outputs: node.outputs.map(rename) })),
      initializers: [...this.#constants.values()].filter(({ name }) => needed.has(name)),
      inputs: [...this.#inputs.values()].filter(({ name }) => needed.has(name)),
      outputs: [...this.#outputs.values()],
      values: [...this.#declared.values()].filter(({ name }) => needed.has(name) && !outputAliases.has(name)),
    };
  }
}
