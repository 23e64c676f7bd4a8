import { subsetRows } from '../../../datasets/rows.js';
import type { TextRows } from '../../../datasets/text-records.js';
import type { Language } from '../../../federation/contract.js';
import { describeModelKey, getPretrainOptions, type Job, SERVER_MODEL_KEY } from '../../../federation/job.js';
import { usesDate } from '../../../models/language/chat-template.js';
import { identifyCheckpoint, type LanguageCheckpoint, listOfferedAssets } from '../../../models/language/checkpoint.js';
import type { LanguageOptions } from '../../../models/language/options.js';
import { range } from '../../../shared/math.js';
import { AssetFolder } from '../../../shared/node/asset-folder.js';
import { sha256Sync } from '../../../shared/node/hash.js';
import { SeededRandom } from '../../../shared/random/seeded.js';
import { SettingError } from '../../../shared/settings.js';
import type { ResolvedJob } from '../../adapter.js';
import { listModels } from '../../job-models.js';
import type { ImportedInputs, ImportOptions, PreviewData, PreviewInputs, ServerData } from '../../node/adapter.js';
import { LANGUAGE_SCHEMA } from '../adapter.js';
import { encodePublicPool } from '../public-pool.js';
import { pretrain } from './pretraining.js';

/** As YYYY-MM-DD, in this machine's time zone. */
function formatToday(now = new Date()): string {
  return new Date(now.getTime() - 60_000 * now.getTimezoneOffset()).toISOString().slice(0, 10);
}

/**
 * Brings every checkpoint that the job names into the cache: from the Hugging Face Hub, from a folder, or by training it.
 * With `skipPretraining`, a model that would be trained gets none.
 */
async function importCheckpoints(job: Job, options: ImportOptions<TextRows>, { skipPretraining = false } = {}) {
  const checkpoints = new Map<string, LanguageCheckpoint>();
  const date = options.date ?? formatToday();
  for (const [key, model] of listModels(job)) {
    const modelOptions = model as LanguageOptions;
    const pretrainOptions = !skipPretraining && getPretrainOptions(model);
    const openEngine = () => options.openEngine(describeModelKey(key));
    const from = pretrainOptions
      ? await pretrain(modelOptions, pretrainOptions, { ...options, openEngine })
      : model.from;
    if (from === undefined) continue;
    const { importCheckpoint } = await import('../../../models/language/node/import.js');
    const checkpoint = await importCheckpoint(modelOptions, from, options.onTransfer);
    const manifest = { ...checkpoint.manifest, date: usesDate(checkpoint.tokenizer.settings) ? date : undefined };
    checkpoints.set(key, { ...checkpoint, manifest });
  }
  return checkpoints;
}

/** The public pool, less any prompt that the server knows to be held out for testing. */
async function loadPublicPool(job: Job, { loadData }: ImportOptions<TextRows>, test?: TextRows) {
  if (!job.public) return undefined;
  if (!job.public.path && !job.public.generate) throw new SettingError(['public', 'path'], 'it must be given.');
  const { train, digest } = await loadData(job.public, new SeededRandom(job.seed, 'public'));
  const heldOut = new Set(test?.records.map(({ prompt }) => JSON.stringify(prompt)));
  const keptRows = range(train.records.length).filter((row) => !heldOut.has(JSON.stringify(train.records[row].prompt)));
  if (keptRows.length === 0) throw new SettingError(['public'], 'every one of its prompts is in the test data.');
  return { rows: subsetRows(train, keptRows), digest };
}

/** A loss that compares two passes over the same tokens would take the difference of their masks for a change of policy. */
function listUnusedDropout(job: Job, checkpoints: ReadonlyMap<string, LanguageCheckpoint>): string[] {
  const hasDropout = (key: string, model: LanguageOptions) =>
    (model.name === 'pretrained' && model.lora && model.lora.dropout) ||
    checkpoints.get(key)?.manifest.adapter?.dropout;
  return [...listModels(job)]
    .filter(([key, model]) => hasDropout(key, model as LanguageOptions))
    .map(
      ([key]) =>
        `The LoRA dropout of ${describeModelKey(key)} applies only to supervised steps, and not to those of "${job.method.name}" itself.`,
    );
}

/** An adapter that was trained over quantised weights is another model over any others. */
async function listChangedQuantization(job: Job, checkpoints: ReadonlyMap<string, LanguageCheckpoint>) {
  const notes = [];
  for (const [key, { from }] of listModels(job)) {
    const manifest = checkpoints.get(key)?.manifest;
    if (!manifest?.adapter || from === undefined) continue;
    const { readTrainedOptions } = await import('../../../models/language/node/open.js');
    const { quantize } = await readTrainedOptions(from);
    if (quantize && quantize !== manifest.quantized?.type)
      notes.push(
        `The adapter ${from} was trained over ${quantize} weights, and this job uses others. To keep them, set ${describeModelKey(key)}.quantize: ${quantize}.`,
      );
  }
  return notes;
}

export async function importLanguageInputs(
  { job, definition }: ResolvedJob,
  { test }: ServerData<TextRows>,
  options: ImportOptions<TextRows>,
): Promise<ImportedInputs<Language, TextRows>> {
  const pool = await loadPublicPool(job, options, test);
  const checkpoints = await importCheckpoints(job, options);
  const checkpointDigests = [...checkpoints].map(([key, { manifest }]) => [
    `the checkpoint of ${describeModelKey(key)}`,
    sha256Sync(identifyCheckpoint(manifest)),
  ]);
  const sharedRecords = definition.needs?.pool ? pool?.rows.records : undefined;
  return {
    job,
    notes: [
      ...(definition.trains === 'language' ? listUnusedDropout(job, checkpoints) : []),
      ...(await listChangedQuantization(job, checkpoints)),
    ],
    schema: LANGUAGE_SCHEMA,
    assets: { checkpoints, publicPool: pool?.rows.records },
    publicRows: pool?.rows,
    sharedAsset: sharedRecords && (await new AssetFolder().add([encodePublicPool(sharedRecords)])),
    // Clients may not download the weights of the server's own model.
    downloads: [...checkpoints].flatMap(([key, { manifest }]) =>
      key === SERVER_MODEL_KEY ? [manifest.tokenizer] : listOfferedAssets(manifest),
    ),
    date: [...checkpoints.values()].map(({ manifest }) => manifest.date).find(Boolean),
    digests: { ...(pool && { public: pool.digest }), ...Object.fromEntries(checkpointDigests) },
  };
}

export async function importLanguagePreview(
  { job, definition }: ResolvedJob,
  { test }: PreviewData<TextRows>,
  options: ImportOptions<TextRows>,
): Promise<PreviewInputs<Language>> {
  const checkpoints = await importCheckpoints(job, options, { skipPretraining: true });
  const pool = definition.needs?.pool ? await loadPublicPool(job, options, test) : undefined;
  return { job, schema: LANGUAGE_SCHEMA, assets: { checkpoints, publicPool: pool?.rows.records } };
}
