// Reads an ONNX file. Field numbers are those of onnx.proto.

import { CoveyError, inputError, messageOf } from '../../shared/errors.js';
import { total } from '../../shared/records.js';
import { countOf, type DType, type HostTensor } from '../../shared/tensor.js';
import { MAX_ELEMENTS } from '../traced.js';
import { Message } from './message.js';

export type Attribute = number | string | readonly number[] | HostTensor;

export interface OnnxNode {
  readonly name: string;
  /** The operator's name, after its domain if that is not the standard one. */
  readonly type: string;
  /** An optional input that is left out is ''. */
  readonly inputs: readonly string[];
  readonly outputs: readonly string[];
  readonly attributes: ReadonlyMap<string, Attribute>;
  /** The PyTorch call that the node came from, as the dynamo exporter prints it, or ''. */
  readonly origin: string;
}

export interface OnnxInput {
  readonly name: string;
  readonly dtype: DType;
  /** A dynamic axis is undefined. */
  readonly shape: readonly (number | undefined)[];
}

export interface OnnxFile {
  readonly opset: number;
  readonly nodes: readonly OnnxNode[];
  readonly initializers: ReadonlyMap<string, HostTensor>;
  readonly inputs: readonly OnnxInput[];
  readonly outputs: readonly string[];
  /** The dynamo exporter's list of the module's parameters and buffers, or ''. */
  readonly signature: string;
}

/** The content of each file of external data, by its location. */
export type ExternalData = ReadonlyMap<string, Uint8Array>;

interface ElementType {
  dtype: DType;
  bytes: number;
  read(view: DataView, offset: number): number;
  /** The values, when they are not raw bytes. */
  listed(tensor: Message): number[];
}

export const [FLOAT, DOUBLE, BOOL] = [1, 11, 9];
const EXTERNAL = 1;
const MAX_RANK = 8;

/** Exporters write "to the end" as the largest int64. */
const saturate = (value: number) => Math.max(-(2 ** 31), Math.min(value, 2 ** 31 - 1));
const byte: ElementType = {
  dtype: 'int32',
  bytes: 1,
  read: (view, at) => view.getUint8(at),
  listed: (t) => t.numbers(5),
};

const elementTypes = new Map<number, ElementType>([
  [
    FLOAT,
    { dtype: 'float32', bytes: 4, read: (view, at) => view.getFloat32(at, true), listed: (t) => t.numbers(4, 'float') },
  ],
  [
    DOUBLE,
    {
      dtype: 'float32',
      bytes: 8,
      read: (view, at) => view.getFloat64(at, true),
      listed: (t) => t.numbers(10, 'double'),
    },
  ],
  [2, byte],
  [BOOL, byte],
  [6, { ...byte, bytes: 4, read: (view, at) => view.getInt32(at, true) }],
  [
    7,
    {
      dtype: 'int32',
      bytes: 8,
      read: (view, at) => saturate(Number(view.getBigInt64(at, true))),
      listed: (t) => t.numbers(7).map(saturate),
    },
  ],
]);

function elementType(code: number, what: string): ElementType {
  const type = elementTypes.get(code);
  if (type) return type;
  throw inputError(`${what} has ONNX's element type ${code}, which Covey does not compute in. Export model.float().`);
}

export const dtypeOf = (code: number, what: string): DType => elementType(code, what).dtype;

function parsing<T>(bytes: Uint8Array, read: (model: Message, graph: Message) => T): T {
  try {
    const model = new Message(bytes);
    if (!model.has(7) || !model.has(8)) throw new RangeError('it has no graph, or no opset');
    return read(model, model.message(7));
  } catch (error) {
    if (error instanceof CoveyError) throw error;
    throw inputError(
      `This is not an ONNX model, or it is damaged or cut short (${messageOf(error)}). Write it with torch.onnx.export.`,
    );
  }
}

const isExternal = (tensor: Message) => tensor.number(14) === EXTERNAL;

/** The files that hold the model's larger tensors. */
export const externalLocations = (bytes: Uint8Array): string[] =>
  parsing(bytes, (_, graph) => [
    ...new Set(
      graph
        .messages(5)
        .filter(isExternal)
        .map((tensor) => tensor.entries(13).get('location') ?? ''),
    ),
  ]);

export const decodeOnnx = (bytes: Uint8Array, external: ExternalData): OnnxFile =>
  parsing(bytes, (model, graph) => {
    const tensors = graph.messages(5);
    // Tensors may share their external bytes, so the size of the files is no bound.
    if (total(tensors.map((tensor) => countOf(shapeOf(tensor)))) > 2 * MAX_ELEMENTS)
      throw inputError(`The model has more than ${2 * MAX_ELEMENTS} weights, which is Covey's limit.`);
    const initializers = new Map(tensors.map((tensor) => [tensor.string(8), tensorOf(tensor, external)]));
    return {
      opset:
        model
          .messages(8)
          .find((each) => isStandard(each.string(1)))
          ?.number(2) ?? 0,
      nodes: graph.messages(1).map(nodeOf),
      initializers,
      inputs: graph
        .messages(11)
        .filter((input) => !initializers.has(input.string(1)))
        .map(inputOf),
      outputs: graph.messages(12).map((output) => output.string(1)),
      signature: graph.entries(16).get('pkg.torch.export.ExportedProgram.graph_signature') ?? '',
    };
  });

const isStandard = (domain: string) => domain === '' || domain === 'ai.onnx';

function shapeOf(tensor: Message): number[] {
  const shape = tensor.numbers(1);
  const possible = shape.length <= MAX_RANK && shape.every((length) => Number.isInteger(length) && length >= 0);
  if (possible && countOf(shape.filter(Boolean)) <= MAX_ELEMENTS) return shape;
  throw inputError(
    `The tensor "${tensor.string(8)}" claims the shape [${shape.slice(0, MAX_RANK + 1).join(', ')}]. Covey takes up to ${MAX_RANK} axes and ${MAX_ELEMENTS} values. If the file is damaged, export it again.`,
  );
}

function rawBytes(tensor: Message, external: ExternalData): Uint8Array | undefined {
  if (!isExternal(tensor)) return tensor.bytes(9).at(-1);
  const place = tensor.entries(13);
  const rest = (external.get(place.get('location') ?? '') ?? new Uint8Array()).subarray(
    Number(place.get('offset') ?? 0),
  );
  return rest.subarray(0, Number(place.get('length') ?? rest.length));
}

function tensorOf(tensor: Message, external: ExternalData): HostTensor {
  const what = `The tensor "${tensor.string(8)}"`;
  const shape = shapeOf(tensor);
  const { dtype, bytes, read, listed } = elementType(tensor.number(2), what);
  const raw = rawBytes(tensor, external);
  const values = raw ? [] : listed(tensor);
  const count = raw ? raw.length / bytes : values.length;
  if (count !== countOf(shape)) {
    const file = isExternal(tensor) ? tensor.entries(13).get('location') : 'the file';
    throw inputError(
      `${what} claims the shape [${shape.join(', ')}], but ${file} holds ${count} values for it. Export the model again.`,
    );
  }
  const data = dtype === 'float32' ? new Float32Array(count) : new Int32Array(count);
  data.set(values);
  const view = raw && new DataView(raw.buffer, raw.byteOffset, raw.length);
  for (let i = 0; view && i < count; i++) data[i] = read(view, i * bytes);
  return { dtype, shape, data };
}

/** By AttributeProto's type. */
const attributeReaders = new Map<number, (attribute: Message) => Attribute>([
  [1, (attribute) => attribute.number(2)],
  [2, (attribute) => saturate(attribute.number(3))],
  [3, (attribute) => attribute.string(4)],
  [4, (attribute) => tensorOf(attribute.message(5), new Map())],
  [6, (attribute) => attribute.numbers(7, 'float')],
  [7, (attribute) => attribute.numbers(8).map(saturate)],
]);

const nodeOf = (node: Message): OnnxNode => ({
  name: node.string(3),
  type: isStandard(node.string(7)) ? node.string(4) : `${node.string(7)}.${node.string(4)}`,
  inputs: node.strings(1),
  outputs: node.strings(2),
  attributes: new Map(
    node.messages(5).map((each) => [each.string(1), attributeReaders.get(each.number(20))?.(each) ?? '']),
  ),
  origin: node.entries(9).get('pkg.torch.onnx.fx_node') ?? '',
});

function inputOf(input: Message): OnnxInput {
  const name = input.string(1);
  const type = input.message(2).message(1);
  const shape = type
    .message(2)
    .messages(1)
    .map((dim) => (dim.has(1) ? dim.number(1) : undefined));
  return { name, dtype: dtypeOf(type.number(1), `The input "${name}"`), shape };
}
