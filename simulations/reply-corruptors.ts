import type { Fields, FieldValues } from '../federation/fields.js';
import type { Job } from '../federation/job.js';
import { compareNames, isRecord, mapValues } from '../shared/objects.js';
import { SettingError } from '../shared/settings.js';
import { isTensor, zipTensors } from '../shared/tensor/tensor.js';

/** For each client that `clients.faulty` picks, a function that scales the trainable tensors of its replies. */
export function createReplyCorruptors({ clients: { faulty } }: Job, ids: readonly string[]) {
  const { count = 0, scale = 1 } = faulty ?? {};
  if (count > ids.length)
    throw new SettingError(
      ['clients', 'faulty', 'count'],
      `${count} is more than the ${ids.length} clients of this job.`,
    );
  const corrupt = (value: unknown): unknown => {
    if (isTensor(value)) return value.role === 'trainable' ? zipTensors(value, value, (x) => scale * x) : value;
    return isRecord(value) ? mapValues(value, corrupt) : value;
  };
  const corruptReply = (reply: FieldValues<Fields>) => corrupt(reply) as FieldValues<Fields>;
  const faultyIds = ids.toSorted(compareNames).slice(0, count);
  return new Map(faultyIds.map((id) => [id, corruptReply]));
}
