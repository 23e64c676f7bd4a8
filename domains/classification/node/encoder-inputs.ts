import { describeModelKey, type Job } from '../../../federation/job.js';
import type { EncoderCheckpoint } from '../../../models/pretrained/encoder.js';
import { listEncoderAssets } from '../../../models/pretrained/options.js';
import { sha256Sync } from '../../../shared/node/hash.js';
import { SettingError } from '../../../shared/settings.js';
import { getModelPath } from '../../job-models.js';
import type { ImportedInputs, ImportHost } from '../../node/adapter.js';
import { listEncoders } from '../encoder-assets.js';

type EncoderInputs = Pick<ImportedInputs, 'job' | 'assets' | 'downloads' | 'digests' | 'notes'>;

/** Describes each checkpoint in the job, which is how clients learn of it, and offers its files to them. */
export function offerEncoders(job: Job, encoders: ReadonlyMap<string, EncoderCheckpoint>): EncoderInputs {
  const withManifest = (key: string, model: Job['model']) =>
    model.name === 'encoder' ? { ...model, checkpoint: encoders.get(key)?.manifest } : model;
  const groups = job.clients.groups?.map((group) =>
    group.model ? { ...group, model: withManifest(group.name, group.model) } : group,
  );
  const manifests = [...encoders].map(([key, { manifest }]) => ({ key, manifest }));
  return {
    job: { ...job, model: withManifest('', job.model), clients: { ...job.clients, ...(groups && { groups }) } },
    assets: { encoders },
    downloads: manifests.flatMap(({ manifest }) => listEncoderAssets(manifest)),
    digests: Object.fromEntries(
      manifests.map(({ key, manifest }) => [
        `the checkpoint of ${describeModelKey(key)}`,
        sha256Sync(JSON.stringify([manifest.configs, manifest.weights, manifest.tokenizer])),
      ]),
    ),
  };
}

/** The recipe that `covey init` writes for a head has a rate of 1, and may be left in a job that trains more. */
function listLearningRateWarnings(job: Job): string[] {
  const { freeze, optimizer } = job.train;
  const trainsBackbone = listEncoders(job).some(([, { finetune, lora }]) =>
    finetune ? finetune !== 'head' : lora || freeze,
  );
  if (!trainsBackbone || optimizer.lr < 0.5) return [];
  return [
    `train.optimizer.lr is ${optimizer.lr}, which is likely to ruin a pretrained backbone. For rates that suit it, run covey init with --set model.finetune=all or lora.`,
  ];
}

/** Brings the checkpoint of each of the job's encoders into the cache. */
export async function importEncoders(job: Job, { onTransfer }: ImportHost): Promise<EncoderInputs> {
  const encoders = new Map<string, EncoderCheckpoint>();
  for (const [key, { from }] of listEncoders(job)) {
    if (!from)
      throw new SettingError(
        [...getModelPath(job, key), 'from'],
        'it must name a folder, or a model on the Hugging Face Hub.',
      );
    const { importEncoder } = await import('../../../models/pretrained/node/import.js');
    encoders.set(key, await importEncoder(from, onTransfer));
  }
  return { ...offerEncoders(job, encoders), notes: listLearningRateWarnings(job) };
}
