// Writes a model in ONNX's protobuf format.

import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { asBytes } from '../../shared/tensor/tensor.js';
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
export type OnnxElementType = Exclude<keyof typeof DataType, 'uint8' | 'float64'>;

/** A bare number is an integer attribute, and an empty list is one of integers. */
export type OnnxAttributeValue =
  number | string | readonly number[] | readonly string[] | { float: number } | { floats: readonly number[] };

export interface NodeDefinition {
  /** An operator's name, after its domain if that is not the standard one. */
  type: string;
  inputs: readonly string[];
  output: string;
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
  shape: Shape;
}

export interface ModelDescription {
  graphName: string;
  /** The version of the standard operators. */
  opset: number;
  metadata: Readonly<Record<string, string>>;
  nodes: readonly NodeDefinition[];
  initializers: readonly Initializer[];
  inputs: readonly ValueInfo[];
  outputs: readonly ValueInfo[];
}

export type TensorValues = ArrayLike<number> | readonly string[];

/** A field's number and value. A bare number is an integer, and a list of fields is a nested message. */
type ProtoField = readonly [number, FieldValue];
type FieldValue = number | string | Uint8Array | { float: number } | ProtoField[];

const IR_VERSION = 9;
const ML_OPSET = 3;

export function encodeOnnxModel(model: ModelDescription): Uint8Array {
  const domains = new Set(['', ...model.nodes.map(({ type }) => operatorDomain(type))]);
  const opsetImports = [...domains].map((domain) => opsetFields(domain, model.opset));
  const graph: ProtoField[] = [
    [GraphProto.name, model.graphName],
    ...repeated(GraphProto.node, model.nodes.map(nodeFields)),
    ...repeated(GraphProto.initializer, model.initializers.map(initializerFields)),
    ...repeated(GraphProto.input, model.inputs.map(valueInfoFields)),
    ...repeated(GraphProto.output, model.outputs.map(valueInfoFields)),
  ];
  return writeFields(new BinaryWriter(), [
    [ModelProto.irVersion, IR_VERSION],
    [ModelProto.producerName, 'covey'],
    [ModelProto.graph, graph],
    ...repeated(ModelProto.opsetImport, opsetImports),
    ...stringEntries(ModelProto.metadataProps, model.metadata),
  ]).finish();
}

/** An initializer's values, stored in the model. */
export function inlineData(type: OnnxElementType, values: TensorValues): ProtoField[] {
  if (type === 'string') return repeated(TensorProto.stringData, values as readonly string[]);
  const numbers = values as ArrayLike<number>;
  const arrays = { float32: Float32Array, int32: Int32Array, uint32: Uint32Array, bool: Uint8Array };
  const array = type === 'int64' ? BigInt64Array.from(numbers, BigInt) : new arrays[type](numbers);
  return [[TensorProto.rawData, asBytes(array)]];
}

/** An initializer's values, stored as a range of bytes in another file. */
export const externalData = (location: string, offset: number, length: number): ProtoField[] => [
  ...stringEntries(TensorProto.externalData, { location, offset, length }),
  [TensorProto.dataLocation, DataLocation.external],
];

const repeated = (tag: number, values: readonly FieldValue[]) => values.map((value): ProtoField => [tag, value]);

const operatorDomain = (type: string) => type.slice(0, Math.max(type.lastIndexOf('.'), 0));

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
  if ('floats' in value) {
    const floats = value.floats.map((float) => ({ float }));
    return typed(AttributeType.floats, AttributeProto.floats, floats);
  }
  if (typeof value[0] === 'string') return typed(AttributeType.strings, AttributeProto.strings, value);
  return typed(AttributeType.ints, AttributeProto.ints, value);
}

const nodeFields = ({ type, inputs, output, attributes }: NodeDefinition): ProtoField[] => [
  ...repeated(NodeProto.input, inputs),
  [NodeProto.output, output],
  [NodeProto.name, output],
  [NodeProto.opType, type.slice(type.lastIndexOf('.') + 1)],
  [NodeProto.domain, operatorDomain(type)],
  ...repeated(NodeProto.attribute, Object.entries(attributes).map(attributeFields)),
];

const dimensionFields = (dim: Dim): ProtoField[] => [
  typeof dim === 'number' ? [DimensionProto.dimValue, dim] : [DimensionProto.dimParam, formatDim(dim)],
];

function valueInfoFields({ name, type, shape }: ValueInfo): ProtoField[] {
  const tensorType: ProtoField[] = [
    [TensorTypeProto.elemType, DataType[type]],
    [TensorTypeProto.shape, repeated(TensorShapeProto.dim, shape.map(dimensionFields))],
  ];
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
