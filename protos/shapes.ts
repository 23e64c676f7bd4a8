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

export const describeFederation = () =>
  createFileRegistry(fromBinary(FileDescriptorSetSchema, base64Decode(DESCRIPTORS))).getService(
    'covey.v1.FederationService',
  ) as DescService;

type Plain = Record<string, unknown>;

export function toConnect({ fields }: DescMessage, ours: object): Plain {
  const convert = (field: DescField, value: unknown) => {
    if (field.fieldKind === 'message') return toConnect(field.message, value as object);
    if (field.fieldKind === 'enum') return field.enum.values.find(({ name }) => name === value)?.number;
    return field.fieldKind === 'scalar' && field.scalar === ScalarType.UINT64 ? BigInt(value as number) : value;
  };
  const theirs: Plain = {};
  for (const field of fields) {
    const value = (ours as Plain)[field.localName] ?? undefined;
    if (value === undefined) continue;
    if (field.oneof) theirs[field.oneof.localName] = { case: field.localName, value: convert(field, value) };
    else theirs[field.localName] = convert(field, value);
  }
  return theirs;
}

export function fromConnect<Message>({ fields }: DescMessage, theirs: object): Message {
  const ours: Plain = {};
  for (const field of fields) {
    const chosen = field.oneof && ((theirs as Plain)[field.oneof.localName] as { case?: string; value?: unknown });
    const value = chosen
      ? chosen.case === field.localName
        ? chosen.value
        : undefined
      : (theirs as Plain)[field.localName];
    if (value === undefined) continue;
    if (field.fieldKind === 'message') ours[field.localName] = fromConnect(field.message, value as object);
    else if (field.fieldKind === 'enum') ours[field.localName] = field.enum.value[value as number]?.name;
    else ours[field.localName] = typeof value === 'bigint' ? Number(value) : value;
  }
  return ours as Message;
}
