// A name such as "owner/model" may be a language model or an encoder. Only its config.json says which.
import type { Plugin } from '../../federation/contract.js';
import { jobSchema } from '../../federation/job.js';
import type { EncoderConfigs } from '../../models/pretrained/network.js';
import { isRecord } from '../../shared/objects.js';
import { type ResolvedJob, resolveJob } from '../resolve.js';
import { resolveNewJob } from '../revised-defaults.js';

type Keys = Record<string, unknown>;

/** A job that has been resolved as a language model's has `chat`, so it is not looked up again. */
const LANGUAGE_MODEL_KEYS = ['chat', 'quantize', 'reward', 'date'];
const CLASSIFIER_DATA_KEYS = ['features', 'labels', 'image'];

const toKeys = (value: unknown): Keys => (isRecord(value) ? value : {});

/** The keys of a model that starts from a folder or the Hub, and may be an encoder. */
function parseCandidate(written: unknown): (Keys & { from: string }) | undefined {
  const keys = typeof written === 'string' ? { name: written } : toKeys(written);
  const { name } = keys;
  const isShorthand = typeof name === 'string' && name.includes('/') && !/\.onnx$/i.test(name);
  const from = keys.from ?? (isShorthand ? name : undefined);
  const hasCheckpoint = isShorthand || name === 'pretrained' || name === 'encoder';
  if (!hasCheckpoint || typeof from !== 'string') return undefined;
  return name !== 'encoder' && LANGUAGE_MODEL_KEYS.some((key) => key in keys) ? undefined : { ...keys, from };
}

export interface IdentifiedEncoder {
  /** Its keys as they were written, but for the name. */
  readonly model: Keys & { from: string };
  readonly configs: EncoderConfigs;
}

/** The model as an encoder, with its checkpoint's settings, or nothing if it is none. */
export async function identifyEncoder(
  written: unknown,
  { mustBeClassifier }: { mustBeClassifier: boolean },
): Promise<IdentifiedEncoder | undefined> {
  const model = parseCandidate(written);
  if (!model) return undefined;
  const { importConfigs } = await import('../../models/pretrained/node/import.js');
  const { isEncoderConfig } = await import('../../models/pretrained/build-network.js');
  const isCertain = mustBeClassifier || model.name === 'encoder';
  // A language model may be in the cache under its own entry. If it is not, its import fails as this did, and says so.
  const configs = await importConfigs(model.from).catch((error) => {
    if (isCertain) throw error;
  });
  if (!configs || !(isCertain || isEncoderConfig(configs.config))) return undefined;
  return { model: { ...model, name: 'encoder' }, configs };
}

/** The `data` keys under which images are resized and cropped as the checkpoint says. None for a text encoder. */
async function deriveImageKeys({ model, configs }: IdentifiedEncoder) {
  const { buildPretrainedNetwork } = await import('../../models/pretrained/build-network.js');
  const { data: options } = jobSchema.shape.model.safeParse(model);
  if (options?.name !== 'encoder') return {};
  const { preprocessing } = buildPretrainedNetwork(configs, { outputs: 1, imageSize: options.imageSize }, model.from);
  if (preprocessing.kind !== 'image') return {};
  const { channels, size, cropFraction, interpolation } = preprocessing;
  return {
    image: [channels, size, size],
    resize: { interpolation, ...(cropFraction && { size: Math.floor(size / cropFraction + 1e-9) }) },
  };
}

/** Names each encoder of a written job as one. Unless the job says how to read images, the job's own encoder does. */
async function completeEncoders(draft: Keys): Promise<Keys> {
  const data = toKeys(draft.data);
  const options = { mustBeClassifier: CLASSIFIER_DATA_KEYS.some((key) => key in data) };
  const job = { ...draft };
  const encoder = await identifyEncoder(draft.model, options);
  if (encoder) job.model = encoder.model;
  if (encoder && !data.image && (draft.data === undefined || isRecord(draft.data)))
    job.data = { ...(await deriveImageKeys(encoder)), ...data };
  const clients = toKeys(draft.clients);
  if (!Array.isArray(clients.groups)) return job;
  const groups = [];
  for (const group of clients.groups) {
    const groupEncoder = await identifyEncoder(toKeys(group).model, options);
    groups.push(groupEncoder ? { ...group, model: groupEncoder.model } : group);
  }
  return { ...job, clients: { ...clients, groups } };
}

/** `resolveJob` for a job that a user wrote. It may name a checkpoint without saying of what kind, and gets the revised defaults. */
export async function resolveWrittenJob(draft: unknown, plugins?: readonly Plugin[]): Promise<ResolvedJob> {
  if (!isRecord(draft)) return resolveJob(draft, plugins);
  return resolveNewJob(await completeEncoders(draft), plugins);
}
