// Writes a model in ONNX's protobuf format.

import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { asBytes, countElements } from '../../shared/tensor/tensor.js';
import { type Dim, formatDim, type Shape } from '../graph/shape.js';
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
  StringStringEntryProto,
  TensorProto,
  TensorShapeProto,
  TensorTypeProto,
  TypeProto,
  ValueInfoProto,
} from './onnx-proto.js';

/** The element types that Covey writes. */
export type OnnxElementType = Exclude<keyof typeof DataType, 'float64'>;

/** The types of the values that it writes into a model itself. */
export type InlineType = keyof typeof inlineArrays | 'int64' | 'string';

const inlineArrays = {
  float32: Float32Array,
  int32: Int32Array,
  uint32: Uint32Array,
  uint8: Uint8Array,
  bool: Uint8Array,
};

const STORED_BYTES = { float32: 4, int32: 4, float16: 2, bfloat16: 2, uint16: 2, uint8: 1 };

/** The types of the values that a model reads from a file of weights. */
export type StoredType = keyof typeof STORED_BYTES;

export const countStoredBytes = ({ type, shape }: { type: StoredType; shape: readonly number[] }): number =>
  STORED_BYTES[type] * countElements(shape);

/** A bare number is an integer attribute, and an empty list is one of integers. */
export type OnnxAttributeValue =
  | number
  | string
  | readonly number[]
  | readonly string[]
  | { float: number }
  | { floats: readonly number[] }
  | { graph: GraphDescription };

export interface NodeDefinition {
  /** An operator's name, after its domain if that is not the standard one. */
  type: string;
  inputs: readonly string[];
  outputs: readonly string[];
  attributes: Readonly<Record<string, OnnxAttributeValue>>;
}

export interface Initializer {
  name: string;
  type: OnnxElementType;
  shape: readonly number[];
  /** From `inlineData` or `externalData`. */
  data: ProtoField[];
}

/** An input or an output of a graph. */
export interface ValueInfo {
  name: string;
  type: OnnxElementType;
  /** The body of a loop may leave it out. */
  shape?: Shape;
}

export interface GraphDescription {
  name: string;
  nodes: readonly NodeDefinition[];
  initializers: readonly Initializer[];
  inputs: readonly ValueInfo[];
  outputs: readonly ValueInfo[];
  /** Values inside the graph whose shapes are declared. */
  values: readonly ValueInfo[];
}

export interface ModelDescription {
  graph: GraphDescription;
  /** The version of the standard operators. */
  opset: number;
  metadata: Readonly<Record<string, string>>;
}

export type TensorValues = ArrayLike<number> | readonly string[];

/** A field's number and value. A bare number is an integer, and a list of fields is a nested message. */
type ProtoField = readonly [number, FieldValue];
type FieldValue = number | string | Uint8Array | { float: number } | ProtoField[];

const IR_VERSION = 9;
const ML_OPSET = 3;

export function encodeOnnxModel(model: ModelDescription): Uint8Array {
  const domains = new Set(['', ...listDomains(model.graph)]);
  const opsetImports = [...domains].map((domain) => opsetFields(domain, model.opset));
  return writeFields(new BinaryWriter(), [
    [ModelProto.irVersion, IR_VERSION],
    [ModelProto.producerName, 'covey'],
    [ModelProto.graph, graphFields(model.graph)],
    ...repeated(ModelProto.opsetImport, opsetImports),
    ...stringEntries(ModelProto.metadataProps, model.metadata),
  ]).finish();
}

/** An initializer's values, stored in the model. */
export function inlineData(type: InlineType, values: TensorValues): ProtoField[] {
  if (type === 'string') return repeated(TensorProto.stringData, values as readonly string[]);
  const numbers = values as ArrayLike<number>;
  const array = type === 'int64' ? BigInt64Array.from(numbers, BigInt) : new inlineArrays[type](numbers);
  return [[TensorProto.rawData, asBytes(array)]];
}

/** An initializer's values, stored as a range of bytes in another file. */
export const externalData = (location: string, offset: number, length: number): ProtoField[] => [
  ...stringEntries(TensorProto.externalData, { location, offset, length }),
  [TensorProto.dataLocation, DataLocation.external],
];

const repeated = (tag: number, values: readonly FieldValue[]) => values.map((value): ProtoField => [tag, value]);

const operatorDomain = (type: string) => type.slice(0, Math.max(type.lastIndexOf('.'), 0));

/** The graphs among a node's attributes, such as the body of a loop. */
export const listSubgraphs = ({ attributes }: NodeDefinition): GraphDescription[] =>
  Object.values(attributes).flatMap((value) => (typeof value === 'object' && 'graph' in value ? value.graph : []));

const listDomains = ({ nodes }: GraphDescription): string[] =>
  nodes.flatMap((node) => [operatorDomain(node.type), ...listSubgraphs(node).flatMap(listDomains)]);

const graphFields = ({ name, nodes, initializers, inputs, outputs, values }: GraphDescription): ProtoField[] => [
  [GraphProto.name, name],
  ...repeated(GraphProto.node, nodes.map(nodeFields)),
  ...repeated(GraphProto.initializer, initializers.map(initializerFields)),
  ...repeated(GraphProto.input, inputs.map(valueInfoFields)),
  ...repeated(GraphProto.output, outputs.map(valueInfoFields)),
  ...repeated(GraphProto.valueInfo, values.map(valueInfoFields)),
];

function stringEntries(tag: number, record: Readonly<Record<string, string | number>>): ProtoField[] {
  const entries = Object.entries(record).map(([key, value]): ProtoField[] => [
    [StringStringEntryProto.key, key],
    [StringStringEntryProto.value, String(value)],
  ]);
  return repeated(tag, entries);
}

const opsetFields = (domain: string, standardOpset: number): ProtoField[] => [
  [OperatorSetIdProto.domain, domain],
  [OperatorSetIdProto.version, { '': standardOpset, 'ai.onnx.ml': ML_OPSET }[domain] ?? 1],
];

const initializerFields = ({ name, type, shape, data }: Initializer): ProtoField[] => [
  ...repeated(TensorProto.dims, shape),
  [TensorProto.dataType, DataType[type]],
  [TensorProto.name, name],
  ...data,
];

function attributeFields([name, value]: [string, OnnxAttributeValue]): ProtoField[] {
  const typed = (type: number, tag: number, values: readonly FieldValue[]): ProtoField[] => [
    [AttributeProto.name, name],
    ...repeated(tag, values),
    [AttributeProto.type, type],
  ];
  if (typeof value === 'number') return typed(AttributeType.int, AttributeProto.i, [value]);
  if (typeof value === 'string') return typed(AttributeType.string, AttributeProto.s, [value]);
  if ('float' in value) return typed(AttributeType.float, AttributeProto.f, [value]);
  if ('graph' in value) return typed(AttributeType.graph, AttributeProto.g, [graphFields(value.graph)]);
  if ('floats' in value) {
    const floats = value.floats.map((float) => ({ float }));
    return typed(AttributeType.floats, AttributeProto.floats, floats);
  }
  if (typeof value[0] === 'string') return typed(AttributeType.strings, AttributeProto.strings, value);
  return typed(AttributeType.ints, AttributeProto.ints, value);
}

const nodeFields = ({ type, inputs, outputs, attributes }: NodeDefinition): ProtoField[] => [
  ...repeated(NodeProto.input, inputs),
  ...repeated(NodeProto.output, outputs),
  [NodeProto.name, outputs[0]],
  [NodeProto.opType, type.slice(type.lastIndexOf('.') + 1)],
  [NodeProto.domain, operatorDomain(type)],
  ...repeated(NodeProto.attribute, Object.entries(attributes).map(attributeFields)),
];

const dimensionFields = (dim: Dim): ProtoField[] => [
  typeof dim === 'number' ? [DimensionProto.dimValue, dim] : [DimensionProto.dimParam, formatDim(dim)],
];

function valueInfoFields({ name, type, shape }: ValueInfo): ProtoField[] {
  const tensorType: ProtoField[] = [[TensorTypeProto.elemType, DataType[type]]];
  if (shape) tensorType.push([TensorTypeProto.shape, repeated(TensorShapeProto.dim, shape.map(dimensionFields))]);
  return [
    [ValueInfoProto.name, name],
    [ValueInfoProto.type, [[TypeProto.tensorType, tensorType]]],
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
