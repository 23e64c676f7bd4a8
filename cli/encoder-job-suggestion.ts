// What `covey init` writes for a pretrained encoder.

import { featuresInFileOrder } from '../datasets/schema.js';
import { nameColumns } from '../datasets/tables/contract-check.js';
import type { TableRows } from '../datasets/tables/table-types.js';
import { jobSchema } from '../federation/job.js';
import type { IdentifiedEncoder } from '../jobs/node/resolve.js';
import { buildPretrainedNetwork } from '../models/pretrained/build-network.js';
import { resolveFinetuning } from '../models/pretrained/classifier.js';
import type { EncoderConfigs, PretrainedNetwork } from '../models/pretrained/network.js';
import type { EncoderModelOptions } from '../models/pretrained/options.js';
import { inputError } from '../shared/errors.js';
import { total } from '../shared/math.js';
import { isRecord } from '../shared/objects.js';
import { parseSettings } from '../shared/settings.js';
import type { YamlMapping } from '../shared/yaml.js';
import type { JobSuggestion } from './job-suggestion.js';

export const ENCODER_COMMENTS = {
  model: 'The other settings suit what trains. To change that, run covey init again, as with --set model.finetune=all.',
  'data.missing': 'A gap is an empty text. To leave its row out, say drop; for an error, refuse.',
};

/** Thumbnails are enlarged only this far. The checkpoint's own size has no more detail, and costs five times as much. */
const THUMBNAIL_SIZE = 96;

function suggestImageSize([, ...sides]: readonly number[], { config }: EncoderConfigs, checkpointSize: number): number {
  if (2 * Math.max(...sides) > THUMBNAIL_SIZE) return checkpointSize;
  const patchSize = Number(config.patch_size ?? 1);
  return Math.min(checkpointSize, Math.ceil(THUMBNAIL_SIZE / patchSize) * patchSize);
}

/** Keeps the column with the most text, since an encoder reads one. */
function chooseTextColumn({ schema }: JobSuggestion, rows: TableRows, source: string) {
  const features = featuresInFileOrder(schema);
  const measure = (name: string) => {
    const column = rows.columns.find((each) => each.name === name);
    return total(rows.origins.map((row) => column?.textAt(row)?.length ?? 0));
  };
  const [chosen] = features.filter(({ type }) => type === 'text').sort((a, b) => measure(b.name) - measure(a.name));
  if (!chosen)
    throw inputError(
      `${source} reads text, and no column of ${rows.source} looks like free text. Name one with --set data.types.COLUMN=text.`,
    );
  const others = features.filter((feature) => feature !== chosen).map(({ name }) => name);
  return {
    keys: { features: [{ name: chosen.name, type: 'text' }], types: undefined, scale: undefined },
    others,
    notes: others.length > 0 ? [`The encoder reads only "${chosen.name}", and leaves out ${nameColumns(others)}.`] : [],
  };
}

/** Features of unit length are about twenty times smaller than others, and a head with a hidden layer takes smaller steps. */
function suggestHeadLr({ head }: PretrainedNetwork, { sentenceTransformers }: EncoderConfigs): number {
  if (JSON.stringify(sentenceTransformers?.modules ?? []).includes('.Normalize')) return 0.03;
  return Object.keys(head.tensors).length > 2 ? 0.001 : 0.003;
}

/**
 * On cached features a round costs next to nothing, so each client takes one large step and the server's optimizer does the
 * rest, which skewed labels cannot disturb. Under any other method the clients' own optimizer must do the work. A backbone
 * that trains gets the rates that are usual for fine-tuning.
 */
function suggestTrainingSettings(
  { finetune, method }: { finetune: EncoderModelOptions['finetune']; method: unknown },
  network: PretrainedNetwork,
  configs: EncoderConfigs,
) {
  if (finetune === 'head') {
    const lr = suggestHeadLr(network, configs);
    if (method !== undefined)
      return { rounds: 20, method: 'fedavg', train: { epochs: 1, batchSize: 64, optimizer: { name: 'adam', lr } } };
    return {
      rounds: 200,
      method: { name: 'fedadam', lr },
      train: { steps: 1, batchSize: 512, optimizer: { name: 'sgd', lr: 1, momentum: 0 } },
      evaluate: { every: 10 },
    };
  }
  const hasBatchNorm = Object.values(network.tensors).some(({ role }) => role === 'statistic');
  const lr = finetune === 'lora' || hasBatchNorm ? 5e-4 : 3e-5;
  return {
    rounds: 10,
    method: 'fedavg',
    train: { epochs: 1, batchSize: 16, clipNorm: 1, optimizer: { name: 'adamw', lr } },
  };
}

/** Turns the job that suits some data into one that fine-tunes this encoder on it. `given` has the keys that the user set. */
export function adaptToEncoder(
  suggestion: JobSuggestion,
  { model: written, configs }: IdentifiedEncoder,
  given: YamlMapping = {},
): JobSuggestion {
  const { train, schema, keys } = suggestion;
  const parsed = parseSettings(jobSchema.shape.model, written, ['model']) as EncoderModelOptions;
  const method = isRecord(given.method) ? given.method.name : given.method;
  // FedPer averages only the backbone, so that must train, as it does under train.freeze.
  const trainsBackbone = method === 'fedper' || (isRecord(given.train) && given.train.freeze);
  const options = resolveFinetuning({ ...parsed, frozen: trainsBackbone ? [] : undefined });
  const network = buildPretrainedNetwork(configs, { outputs: 1, lora: options.lora }, written.from);
  const { preprocessing } = network;
  const data = keys.data as YamlMapping;
  const model = { name: 'encoder', from: written.from, finetune: options.finetune };
  const common = { ...keys, ...suggestTrainingSettings({ finetune: options.finetune, method }, network, configs) };

  if (preprocessing.kind === 'image') {
    if (train.kind !== 'image') throw inputError(`${written.from} reads images, and ${train.source} has none.`);
    const imageSize = suggestImageSize(schema.shape, configs, preprocessing.size);
    return {
      ...suggestion,
      keys: { ...common, data: { ...data, image: undefined }, model: { ...model, imageSize, ...written } },
    };
  }
  if (train.kind !== 'table')
    throw inputError(`${written.from} reads a table's text, and ${train.source} is no table.`);
  const column = chooseTextColumn(suggestion, train, written.from);
  const ignore = [...((data.ignore as string[] | undefined) ?? []), ...column.others];
  return {
    ...suggestion,
    keys: {
      ...common,
      data: { ...data, ...column.keys, ignore: ignore.length > 0 ? ignore : undefined },
      model: { ...model, ...written },
    },
    notes: [...suggestion.notes, ...column.notes],
  };
}
