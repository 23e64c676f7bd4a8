import type { Job } from '../methods/job.js';
import type { Fields, Values } from '../shared/fields.js';
import { byName, isRecord, mapValues } from '../shared/records.js';
import { SettingError } from '../shared/settings.js';
import { combine, isTensor } from '../shared/tensor.js';

/** By client, what `clients.faulty` has it do to its replies. */
export function faultyClients({ clients: { faulty } }: Job, ids: readonly string[]) {
  const { count = 0, scale = 1 } = faulty ?? {};
  if (count > ids.length)
    throw new SettingError(
      ['clients', 'faulty', 'count'],
      `${count} is more than the ${ids.length} clients of this job.`,
    );
  const spoil = (value: unknown): unknown => {
    if (isTensor(value)) return value.role === 'trainable' ? combine(value, value, (x) => scale * x) : value;
    return isRecord(value) ? mapValues(value, spoil) : value;
  };
  const tamper = (reply: Values<Fields>) => spoil(reply) as Values<Fields>;
  return new Map(
    ids
      .toSorted(byName)
      .slice(0, count)
      .map((id) => [id, tamper]),
  );
}
