import type { Job } from '../../federation/job.js';
import type { EncoderCheckpoint } from '../../models/pretrained/encoder.js';
import type { EncoderModelOptions } from '../../models/pretrained/options.js';
import { inputError } from '../../shared/errors.js';
import type { AssetDownloader, AssetOffer, JobAssets } from '../adapter.js';
import { listModels } from '../job-models.js';

/** A job's pretrained encoders, under the keys that `listModels` gives. */
export const listEncoders = (job: Job) =>
  [...listModels(job)].filter((entry): entry is [string, EncoderModelOptions] => entry[1].name === 'encoder');

/** Downloads the checkpoints that a job describes. The weights of other groups' encoders are not needed. */
export async function fetchEncoders(
  job: Job,
  _offer: AssetOffer,
  groups: readonly (string | undefined)[],
  { assets, download, downloadLater = download }: AssetDownloader,
): Promise<JobAssets> {
  const models = listModels(job);
  const usedModels = new Set(groups.map((group) => (group !== undefined && models.has(group) ? group : '')));
  const encoders = new Map<string, EncoderCheckpoint>();
  for (const [key, { checkpoint: manifest }] of listEncoders(job)) {
    if (!manifest) throw inputError("The server's job has an encoder, and no checkpoint for it.");
    if (!assets) throw inputError('The job starts from a checkpoint, and this client has nowhere to keep one.');
    if (manifest.tokenizer) await download(manifest.tokenizer, manifest.name);
    if (usedModels.has(key)) await downloadLater(manifest.weights, manifest.name);
    const { openEncoderCheckpoint } = await import('../../models/pretrained/classifier.js');
    encoders.set(key, await openEncoderCheckpoint(manifest, assets));
  }
  return { encoders };
}
