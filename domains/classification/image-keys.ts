import type { DataSchema } from '../../datasets/schema.js';
import type { Job } from '../../federation/job.js';
import { SettingError } from '../../shared/settings.js';

/** Throws if the job has a key that only images can use, and its data is something else. */
export function checkImageKeys({ train, data }: Job, { kind, shape }: DataSchema): void {
  if (kind === 'image' && shape.length === 3) return;
  const problem = `only images can use this, and the job trains on ${kind} data of the shape [${shape}]. Remove it.`;
  if (train.augment) throw new SettingError(['train', 'augment'], problem);
  if (data.resize) throw new SettingError(['data', 'resize'], problem);
}
