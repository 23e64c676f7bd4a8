import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import { StringStringEntryProto } from '../../../kernels/cpu/onnx-proto.js';

const decoder = new TextDecoder();

/** A protobuf message read without a schema, one level at a time. It throws on bytes that are not one. */
export class ProtoMessage {
  readonly #fields = new Map<number, (number | Uint8Array)[]>();

  constructor(bytes: Uint8Array = new Uint8Array()) {
    const reader = new BinaryReader(bytes);
    const read = (type: WireType) => {
      if (type === WireType.Varint) return Number(reader.int64());
      if (type === WireType.LengthDelimited) return reader.bytes();
      if (type === WireType.Bit32) return reader.float();
      if (type === WireType.Bit64) return reader.double();
      throw new RangeError('a field is of no known kind');
    };
    while (reader.pos < reader.len) {
      const [tag, type] = reader.tag();
      const values = this.#fields.get(tag) ?? [];
      values.push(read(type));
      this.#fields.set(tag, values);
    }
  }

  has(tag: number): boolean {
    return this.#fields.has(tag);
  }

  number(tag: number): number {
    return this.numbers(tag).at(-1) ?? 0;
  }

  /** A repeated field, packed or not. */
  numbers(tag: number, type: 'int64' | 'float' | 'double' = 'int64'): number[] {
    return (this.#fields.get(tag) ?? []).flatMap((value) => {
      if (typeof value === 'number') return value;
      const reader = new BinaryReader(value);
      const values: number[] = [];
      while (reader.pos < reader.len) values.push(Number(reader[type]()));
      return values;
    });
  }

  bytes(tag: number): Uint8Array[] {
    return (this.#fields.get(tag) ?? []).map((value) => {
      if (typeof value === 'number') throw new RangeError('a number stands where bytes should');
      return value;
    });
  }

  string(tag: number): string {
    return this.strings(tag).at(-1) ?? '';
  }

  strings(tag: number): string[] {
    return this.bytes(tag).map((bytes) => decoder.decode(bytes));
  }

  message(tag: number): ProtoMessage {
    return new ProtoMessage(this.bytes(tag).at(-1));
  }

  messages(tag: number): ProtoMessage[] {
    return this.bytes(tag).map((bytes) => new ProtoMessage(bytes));
  }

  /** Repeated pairs of strings. */
  entries(tag: number): Map<string, string> {
    return new Map(
      this.messages(tag).map((entry) => [
        entry.string(StringStringEntryProto.key),
        entry.string(StringStringEntryProto.value),
      ]),
    );
  }
}
