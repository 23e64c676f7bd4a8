// Reads an ONNX file. Field numbers are those of onnx.proto.

import { CoveyError, getErrorMessage, inputError } from '../../../shared/errors.js';
import { total } from '../../../shared/math.js';
import { countElements, type DType, type HostTensor } from '../../../shared/tensor/tensor.js';
import { MAX_TENSOR_ELEMENTS } from '../traced-network.js';
import { ProtoMessage } from './proto-message.js';

export type OnnxAttribute = number | string | readonly number[] | HostTensor;

export interface OnnxNode {
  readonly name: string;
  /** The operator's name, after its domain if that is not the standard one. */
  readonly type: string;
  /** An optional input that is left out is ''. */
  readonly inputs: readonly string[];
  readonly outputs: readonly string[];
  readonly attributes: ReadonlyMap<string, OnnxAttribute>;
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

interface ElementDecoder {
  dtype: DType;
  bytes: number;
  read(view: DataView, offset: number): number;
  /** The values, when they are not raw bytes. */
  readValues(tensor: ProtoMessage): number[];
}

export const FLOAT = 1;
export const DOUBLE = 11;
export const BOOL = 9;
const EXTERNAL = 1;
const MAX_RANK = 8;

/** Exporters write "to the end" as the largest int64. */
const saturate = (value: number) => Math.max(-(2 ** 31), Math.min(value, 2 ** 31 - 1));
const byte: ElementDecoder = {
  dtype: 'int32',
  bytes: 1,
  read: (view, offset) => view.getUint8(offset),
  readValues: (t) => t.numbers(5),
};

const elementDecoders = new Map<number, ElementDecoder>([
  [
    FLOAT,
    {
      dtype: 'float32',
      bytes: 4,
      read: (view, offset) => view.getFloat32(offset, true),
      readValues: (t) => t.numbers(4, 'float'),
    },
  ],
  [
    DOUBLE,
    {
      dtype: 'float32',
      bytes: 8,
      read: (view, offset) => view.getFloat64(offset, true),
      readValues: (t) => t.numbers(10, 'double'),
    },
  ],
  [2, byte],
  [BOOL, byte],
  [6, { ...byte, bytes: 4, read: (view, offset) => view.getInt32(offset, true) }],
  [
    7,
    {
      dtype: 'int32',
      bytes: 8,
      read: (view, offset) => saturate(Number(view.getBigInt64(offset, true))),
      readValues: (t) => t.numbers(7).map(saturate),
    },
  ],
]);

function getElementDecoder(code: number, label: string): ElementDecoder {
  const type = elementDecoders.get(code);
  if (type) return type;
  throw inputError(`${label} has ONNX's element type ${code}, which Covey does not compute in. Export model.float().`);
}

export const elementTypeToDtype = (code: number, label: string): DType => getElementDecoder(code, label).dtype;

function withParsedModel<T>(bytes: Uint8Array, read: (model: ProtoMessage, graph: ProtoMessage) => T): T {
  try {
    const model = new ProtoMessage(bytes);
    if (!model.has(7) || !model.has(8)) throw new RangeError('it has no graph, or no opset');
    return read(model, model.message(7));
  } catch (error) {
    if (error instanceof CoveyError) throw error;
    throw inputError(
      `This is not an ONNX model, or it is damaged or cut short (${getErrorMessage(error)}). Write it with torch.onnx.export.`,
    );
  }
}

const isExternal = (tensor: ProtoMessage) => tensor.number(14) === EXTERNAL;

/** The files that hold the model's larger tensors. */
export const listExternalLocations = (bytes: Uint8Array): string[] =>
  withParsedModel(bytes, (_, graph) => [
    ...new Set(
      graph
        .messages(5)
        .filter(isExternal)
        .map((tensor) => tensor.entries(13).get('location') ?? ''),
    ),
  ]);

export const decodeOnnx = (bytes: Uint8Array, external: ExternalData): OnnxFile =>
  withParsedModel(bytes, (model, graph) => {
    const tensors = graph.messages(5);
    // Tensors may share their external bytes, so the size of the files is no bound.
    if (total(tensors.map((tensor) => countElements(decodeShape(tensor)))) > 2 * MAX_TENSOR_ELEMENTS)
      throw inputError(`The model has more than ${2 * MAX_TENSOR_ELEMENTS} weights, which is Covey's limit.`);
    const initializers = new Map(tensors.map((tensor) => [tensor.string(8), decodeTensor(tensor, external)]));
    return {
      opset:
        model
          .messages(8)
          .find((each) => isStandardDomain(each.string(1)))
          ?.number(2) ?? 0,
      nodes: graph.messages(1).map(decodeNode),
      initializers,
      inputs: graph
        .messages(11)
        .filter((input) => !initializers.has(input.string(1)))
        .map(decodeInput),
      outputs: graph.messages(12).map((output) => output.string(1)),
      signature: graph.entries(16).get('pkg.torch.export.ExportedProgram.graph_signature') ?? '',
    };
  });

const isStandardDomain = (domain: string) => domain === '' || domain === 'ai.onnx';

function decodeShape(tensor: ProtoMessage): number[] {
  const shape = tensor.numbers(1);
  const isValid = shape.length <= MAX_RANK && shape.every((length) => Number.isInteger(length) && length >= 0);
  if (isValid && countElements(shape.filter(Boolean)) <= MAX_TENSOR_ELEMENTS) return shape;
  throw inputError(
    `The tensor "${tensor.string(8)}" claims the shape [${shape.slice(0, MAX_RANK + 1).join(', ')}]. Covey takes up to ${MAX_RANK} axes and ${MAX_TENSOR_ELEMENTS} values. If the file is damaged, export it again.`,
  );
}

function rawBytes(tensor: ProtoMessage, external: ExternalData): Uint8Array | undefined {
  if (!isExternal(tensor)) return tensor.bytes(9).at(-1);
  const externalInfo = tensor.entries(13);
  const rest = (external.get(externalInfo.get('location') ?? '') ?? new Uint8Array()).subarray(
    Number(externalInfo.get('offset') ?? 0),
  );
  return rest.subarray(0, Number(externalInfo.get('length') ?? rest.length));
}

function decodeTensor(tensor: ProtoMessage, external: ExternalData): HostTensor {
  const label = `The tensor "${tensor.string(8)}"`;
  const shape = decodeShape(tensor);
  const { dtype, bytes, read, readValues } = getElementDecoder(tensor.number(2), label);
  const raw = rawBytes(tensor, external);
  const values = raw ? [] : readValues(tensor);
  const count = raw ? raw.length / bytes : values.length;
  if (count !== countElements(shape)) {
    const file = isExternal(tensor) ? tensor.entries(13).get('location') : 'the file';
    throw inputError(
      `${label} claims the shape [${shape.join(', ')}], but ${file} holds ${count} values for it. Export the model again.`,
    );
  }
  const data = dtype === 'float32' ? new Float32Array(count) : new Int32Array(count);
  data.set(values);
  const view = raw && new DataView(raw.buffer, raw.byteOffset, raw.length);
  for (let i = 0; view && i < count; i++) data[i] = read(view, i * bytes);
  return { dtype, shape, data };
}

/** By AttributeProto's type. */
const attributeReaders = new Map<number, (attribute: ProtoMessage) => OnnxAttribute>([
  [1, (attribute) => attribute.number(2)],
  [2, (attribute) => saturate(attribute.number(3))],
  [3, (attribute) => attribute.string(4)],
  [4, (attribute) => decodeTensor(attribute.message(5), new Map())],
  [6, (attribute) => attribute.numbers(7, 'float')],
  [7, (attribute) => attribute.numbers(8).map(saturate)],
]);

const decodeNode = (node: ProtoMessage): OnnxNode => ({
  name: node.string(3),
  type: isStandardDomain(node.string(7)) ? node.string(4) : `${node.string(7)}.${node.string(4)}`,
  inputs: node.strings(1),
  outputs: node.strings(2),
  attributes: new Map(
    node.messages(5).map((each) => [each.string(1), attributeReaders.get(each.number(20))?.(each) ?? '']),
  ),
  origin: node.entries(9).get('pkg.torch.onnx.fx_node') ?? '',
});

function decodeInput(input: ProtoMessage): OnnxInput {
  const name = input.string(1);
  const type = input.message(2).message(1);
  const shape = type
    .message(2)
    .messages(1)
    .map((dim) => (dim.has(1) ? dim.number(1) : undefined));
  return { name, dtype: elementTypeToDtype(type.number(1), `The input "${name}"`), shape };
}
