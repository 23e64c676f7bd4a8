// Reads an ONNX file into plain data, and checks the sizes that it claims.

import {
  AttributeProto,
  AttributeType,
  DataLocation,
  DataType,
  DimensionProto,
  GraphProto,
  ModelProto,
  NodeProto,
  OperatorSetIdProto,
  TensorProto,
  TensorShapeProto,
  TensorTypeProto,
  TypeProto,
  ValueInfoProto,
} from '../../../kernels/cpu/onnx-proto.js';
import { CoveyError, getErrorMessage, inputError } from '../../../shared/errors.js';
import { total } from '../../../shared/math.js';
import { countElements, type DType, type HostTensor } from '../../../shared/tensor/tensor.js';
import { MAX_TENSOR_ELEMENTS } from '../traced-network.js';
import { ProtoMessage } from './proto-message.js';

export type OnnxAttribute = number | string | readonly number[] | readonly string[] | HostTensor;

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
  /** The modules that were running then, as that exporter lists them, or ''. */
  readonly namespace: string;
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

const MAX_RANK = 8;

/** Exporters write "to the end" as the largest int64. */
const saturate = (value: number) => Math.max(-(2 ** 31), Math.min(value, 2 ** 31 - 1));
const byteDecoder: ElementDecoder = {
  dtype: 'int32',
  bytes: 1,
  read: (view, offset) => view.getUint8(offset),
  readValues: (tensor) => tensor.numbers(TensorProto.int32Data),
};

const elementDecoders = new Map<number, ElementDecoder>([
  [
    DataType.float32,
    {
      dtype: 'float32',
      bytes: 4,
      read: (view, offset) => view.getFloat32(offset, true),
      readValues: (tensor) => tensor.numbers(TensorProto.floatData, 'float'),
    },
  ],
  [
    DataType.float64,
    {
      dtype: 'float32',
      bytes: 8,
      read: (view, offset) => view.getFloat64(offset, true),
      readValues: (tensor) => tensor.numbers(TensorProto.doubleData, 'double'),
    },
  ],
  [DataType.uint8, byteDecoder],
  [DataType.bool, byteDecoder],
  [DataType.int32, { ...byteDecoder, bytes: 4, read: (view, offset) => view.getInt32(offset, true) }],
  [
    DataType.int64,
    {
      dtype: 'int32',
      bytes: 8,
      read: (view, offset) => saturate(Number(view.getBigInt64(offset, true))),
      readValues: (tensor) => tensor.numbers(TensorProto.int64Data).map(saturate),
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
    if (!model.has(ModelProto.graph) || !model.has(ModelProto.opsetImport))
      throw new RangeError('it has no graph, or no opset');
    return read(model, model.message(ModelProto.graph));
  } catch (error) {
    if (error instanceof CoveyError) throw error;
    throw inputError(
      `This is not an ONNX model, or it is damaged or cut short (${getErrorMessage(error)}). Write it with torch.onnx.export.`,
    );
  }
}

const isExternal = (tensor: ProtoMessage) => tensor.number(TensorProto.dataLocation) === DataLocation.external;

/** The files that hold the model's larger tensors. */
export const listExternalLocations = (bytes: Uint8Array): string[] =>
  withParsedModel(bytes, (_, graph) => {
    const tensors = graph.messages(GraphProto.initializer).filter(isExternal);
    return [...new Set(tensors.map((tensor) => tensor.entries(TensorProto.externalData).get('location') ?? ''))];
  });

export const decodeOnnx = (bytes: Uint8Array, external: ExternalData): OnnxFile =>
  withParsedModel(bytes, (model, graph) => {
    const tensors = graph.messages(GraphProto.initializer);
    // Tensors may share their external bytes, so the size of the files is no bound.
    if (total(tensors.map((tensor) => countElements(decodeShape(tensor)))) > 2 * MAX_TENSOR_ELEMENTS)
      throw inputError(`The model has more than ${2 * MAX_TENSOR_ELEMENTS} weights, which is Covey's limit.`);
    const initializers = new Map(
      tensors.map((tensor) => [tensor.string(TensorProto.name), decodeTensor(tensor, external)]),
    );
    const standardOpset = model
      .messages(ModelProto.opsetImport)
      .find((opset) => isStandardDomain(opset.string(OperatorSetIdProto.domain)));
    return {
      opset: standardOpset?.number(OperatorSetIdProto.version) ?? 0,
      nodes: graph.messages(GraphProto.node).map(decodeNode),
      initializers,
      inputs: graph
        .messages(GraphProto.input)
        .filter((input) => !initializers.has(input.string(ValueInfoProto.name)))
        .map(decodeInput),
      outputs: graph.messages(GraphProto.output).map((output) => output.string(ValueInfoProto.name)),
      signature: graph.entries(GraphProto.metadataProps).get('pkg.torch.export.ExportedProgram.graph_signature') ?? '',
    };
  });

const isStandardDomain = (domain: string) => domain === '' || domain === 'ai.onnx';

function decodeShape(tensor: ProtoMessage): number[] {
  const shape = tensor.numbers(TensorProto.dims);
  const isValid = shape.length <= MAX_RANK && shape.every((length) => Number.isInteger(length) && length >= 0);
  if (isValid && countElements(shape.filter(Boolean)) <= MAX_TENSOR_ELEMENTS) return shape;
  throw inputError(
    `The tensor "${tensor.string(TensorProto.name)}" claims the shape [${shape.slice(0, MAX_RANK + 1).join(', ')}]. Covey takes up to ${MAX_RANK} axes and ${MAX_TENSOR_ELEMENTS} values. If the file is damaged, export it again.`,
  );
}

function rawBytes(tensor: ProtoMessage, external: ExternalData): Uint8Array | undefined {
  if (!isExternal(tensor)) return tensor.bytes(TensorProto.rawData).at(-1);
  const externalInfo = tensor.entries(TensorProto.externalData);
  const rest = (external.get(externalInfo.get('location') ?? '') ?? new Uint8Array()).subarray(
    Number(externalInfo.get('offset') ?? 0),
  );
  return rest.subarray(0, Number(externalInfo.get('length') ?? rest.length));
}

function decodeTensor(tensor: ProtoMessage, external: ExternalData): HostTensor {
  const label = `The tensor "${tensor.string(TensorProto.name)}"`;
  const shape = decodeShape(tensor);
  const { dtype, bytes, read, readValues } = getElementDecoder(tensor.number(TensorProto.dataType), label);
  const raw = rawBytes(tensor, external);
  const values = raw ? [] : readValues(tensor);
  const count = raw ? raw.length / bytes : values.length;
  if (count !== countElements(shape)) {
    const file = isExternal(tensor) ? tensor.entries(TensorProto.externalData).get('location') : 'the file';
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

const attributeReaders = new Map<number, (attribute: ProtoMessage) => OnnxAttribute>([
  [AttributeType.float, (attribute) => attribute.number(AttributeProto.f)],
  [AttributeType.int, (attribute) => saturate(attribute.number(AttributeProto.i))],
  [AttributeType.string, (attribute) => attribute.string(AttributeProto.s)],
  [AttributeType.tensor, (attribute) => decodeTensor(attribute.message(AttributeProto.t), new Map())],
  [AttributeType.floats, (attribute) => attribute.numbers(AttributeProto.floats, 'float')],
  [AttributeType.ints, (attribute) => attribute.numbers(AttributeProto.ints).map(saturate)],
  [AttributeType.strings, (attribute) => attribute.strings(AttributeProto.strings)],
]);

/** An attribute of any other type reads as ''. */
function decodeAttribute(attribute: ProtoMessage): [name: string, value: OnnxAttribute] {
  const read = attributeReaders.get(attribute.number(AttributeProto.type));
  return [attribute.string(AttributeProto.name), read?.(attribute) ?? ''];
}

function decodeNode(node: ProtoMessage): OnnxNode {
  const domain = node.string(NodeProto.domain);
  const opType = node.string(NodeProto.opType);
  const metadata = node.entries(NodeProto.metadataProps);
  return {
    name: node.string(NodeProto.name),
    type: isStandardDomain(domain) ? opType : `${domain}.${opType}`,
    inputs: node.strings(NodeProto.input),
    outputs: node.strings(NodeProto.output),
    attributes: new Map(node.messages(NodeProto.attribute).map(decodeAttribute)),
    origin: metadata.get('pkg.torch.onnx.fx_node') ?? '',
    namespace: metadata.get('namespace') ?? '',
  };
}

function decodeInput(input: ProtoMessage): OnnxInput {
  const name = input.string(ValueInfoProto.name);
  const type = input.message(ValueInfoProto.type).message(TypeProto.tensorType);
  const shape = type
    .message(TensorTypeProto.shape)
    .messages(TensorShapeProto.dim)
    .map((dim) => (dim.has(DimensionProto.dimValue) ? dim.number(DimensionProto.dimValue) : undefined));
  return { name, dtype: elementTypeToDtype(type.number(TensorTypeProto.elemType), `The input "${name}"`), shape };
}
