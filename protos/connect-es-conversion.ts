import {
  createFileRegistry,
  type DescField,
  type DescMessage,
  type DescService,
  fromBinary,
  ScalarType,
} from '@bufbuild/protobuf';
import { base64Decode } from '@bufbuild/protobuf/wire';
import { FileDescriptorSetSchema } from '@bufbuild/protobuf/wkt';
import { DESCRIPTORS } from './generated/descriptors.js';

// gRPC-Web is carried by Connect, whose messages differ from those of the rest of Covey in three ways: they have
// bigints for 64-bit numbers, numbers for enums, and a wrapper around each oneof.

export const loadFederationDescriptor = () =>
  createFileRegistry(fromBinary(FileDescriptorSetSchema, base64Decode(DESCRIPTORS))).getService(
    'covey.v1.FederationService',
  ) as DescService;

type PlainMessage = Record<string, unknown>;

export function toConnect({ fields }: DescMessage, plainMessage: object): PlainMessage {
  const convert = (field: DescField, value: unknown) => {
    if (field.fieldKind === 'message') return toConnect(field.message, value as object);
    if (field.fieldKind === 'enum') return field.enum.values.find(({ name }) => name === value)?.number;
    return field.fieldKind === 'scalar' && field.scalar === ScalarType.UINT64 ? BigInt(value as number) : value;
  };
  const connectMessage: PlainMessage = {};
  for (const field of fields) {
    const value = (plainMessage as PlainMessage)[field.localName] ?? undefined;
    if (value === undefined) continue;
    if (field.oneof) connectMessage[field.oneof.localName] = { case: field.localName, value: convert(field, value) };
    else connectMessage[field.localName] = convert(field, value);
  }
  return connectMessage;
}

export function fromConnect<Message>({ fields }: DescMessage, connectMessage: object): Message {
  const plainMessage: PlainMessage = {};
  for (const field of fields) {
    const oneofValue =
      field.oneof && ((connectMessage as PlainMessage)[field.oneof.localName] as { case?: string; value?: unknown });
    const value = oneofValue
      ? oneofValue.case === field.localName
        ? oneofValue.value
        : undefined
      : (connectMessage as PlainMessage)[field.localName];
    if (value === undefined) continue;
    if (field.fieldKind === 'message') plainMessage[field.localName] = fromConnect(field.message, value as object);
    else if (field.fieldKind === 'enum') plainMessage[field.localName] = field.enum.value[value as number]?.name;
    else plainMessage[field.localName] = typeof value === 'bigint' ? Number(value) : value;
  }
  return plainMessage as Message;
}
