// TensorBoard's event files: TFRecord frames, each around a `tensorflow.Event` message. The field numbers are those of
// event.proto and summary.proto in tensorboard/compat/proto.
import { BinaryReader, BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import type { TrackedRound } from './tracker.js';

const EVENT = { wallTime: 1, step: 2, fileVersion: 3, summary: 5, sessionLog: 7 };
const SUMMARY = { value: 1 };
const SUMMARY_VALUE = { tag: 1, simpleValue: 2 };
const SESSION_LOG = { status: 1 };
const SESSION_START = 1;

const LENGTH_BYTES = 8;
const CHECKSUM_BYTES = 4;
const HEADER_BYTES = LENGTH_BYTES + CHECKSUM_BYTES;
const CASTAGNOLI_POLYNOMIAL = 0x82f63b78;
const CHECKSUM_MASK = 0xa282ead8;

/** CRC-32C, rotated and offset as TFRecord stores it. Node has only the other CRC-32. */
function computeChecksum(bytes: Uint8Array): number {
  let crc = ~0;
  for (const byte of bytes) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? CASTAGNOLI_POLYNOMIAL : 0);
  }
  crc = ~crc;
  return (((crc >>> 15) | (crc << 17)) + CHECKSUM_MASK) >>> 0;
}

function frameEvent(event: BinaryWriter): Uint8Array {
  const data = event.finish();
  const length = new BinaryWriter().fixed64(data.length).finish();
  const header = new BinaryWriter().raw(length).fixed32(computeChecksum(length));
  return header.raw(data).fixed32(computeChecksum(data)).finish();
}

function beginEvent(timeMs: number, step: number): BinaryWriter {
  const event = new BinaryWriter();
  event.tag(EVENT.wallTime, WireType.Bit64).double(timeMs / 1000);
  return step === 0 ? event : event.tag(EVENT.step, WireType.Varint).int64(step);
}

/** The start of a file. It has TensorBoard forget what earlier files say of this round and later ones. */
export function encodeFileStart({ round, timeMs }: TrackedRound): Uint8Array {
  const version = beginEvent(timeMs, 0).tag(EVENT.fileVersion, WireType.LengthDelimited).string('brain.Event:2');
  const restart = beginEvent(timeMs, round).tag(EVENT.sessionLog, WireType.LengthDelimited).fork();
  restart.tag(SESSION_LOG.status, WireType.Varint).int32(SESSION_START).join();
  return Buffer.concat([frameEvent(version), frameEvent(restart)]);
}

export function encodeRound({ round, timeMs, scalars }: TrackedRound): Uint8Array {
  const event = beginEvent(timeMs, round).tag(EVENT.summary, WireType.LengthDelimited).fork();
  for (const [name, value] of Object.entries(scalars)) {
    event.tag(SUMMARY.value, WireType.LengthDelimited).fork();
    event.tag(SUMMARY_VALUE.tag, WireType.LengthDelimited).string(name);
    event.tag(SUMMARY_VALUE.simpleValue, WireType.Bit32).float(Math.fround(value)).join();
  }
  return frameEvent(event.join());
}

/** The events up to the first that is cut short or damaged, which is where TensorBoard stops too. */
function* readEvents(file: Buffer): Generator<Uint8Array> {
  for (let offset = 0; offset + HEADER_BYTES <= file.length; ) {
    const end = offset + HEADER_BYTES + Number(file.readBigUInt64LE(offset));
    if (end + CHECKSUM_BYTES > file.length) return;
    const event = file.subarray(offset + HEADER_BYTES, end);
    if (file.readUInt32LE(end) !== computeChecksum(event)) return;
    yield event;
    offset = end + CHECKSUM_BYTES;
  }
}

/** The last round whose scalars the file holds, if it has any. */
export function readLastRound(file: Buffer): number | undefined {
  let lastRound: number | undefined;
  for (const event of readEvents(file)) {
    const reader = new BinaryReader(event);
    let step = 0;
    while (reader.pos < reader.len) {
      const [field, wireType] = reader.tag();
      if (field === EVENT.step) step = Number(reader.int64());
      else reader.skip(wireType);
      if (field === EVENT.summary) lastRound = step;
    }
  }
  return lastRound;
}
