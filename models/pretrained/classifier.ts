// From a checkpoint in an asset store to a job's classifier.

import { getObjective } from '../../datasets/objectives/index.js';
import type { AssetStore } from '../../shared/assets.js';
import { CoveyError } from '../../shared/errors.js';
import { mapValues, pickBy } from '../../shared/objects.js';
import { SettingError } from '../../shared/settings.js';
import { decodeSafetensors } from '../../shared/tensor/safetensors.js';
import { sameSpec, type Tensors, withData } from '../../shared/tensor/tensor.js';
import { type ClassifierSchema, countOutputs } from '../classifiers/custom-model.js';
import { type ParameterSpecs, seededInitialWeights } from '../nn/layer.js';
import { freezeTensors } from '../training/freeze.js';
import { buildPretrainedNetwork } from './build-network.js';
import { cutStages } from './cut-stages.js';
import type { Encoder, EncoderCheckpoint, EncoderClassifier } from './encoder.js';
import { type FrozenWeights, withFrozenWeights } from './frozen-weights.js';
import type { PretrainedNetwork } from './network.js';
import { type EncoderManifest, type EncoderModelOptions, encoderModelSchema } from './options.js';
import { createTokenize, encodeTexts, listTexts, listTruncationWarnings, requireTextColumn } from './text-inputs.js';

const modelError = (key: string, problem: string) => new SettingError(['model', key], problem);

/** Fills in what trains, and throws if the keys that say so disagree. */
export function resolveFinetuning(options: EncoderModelOptions): EncoderModelOptions {
  const { lora, frozen } = options;
  const finetune = options.finetune ?? (lora ? 'lora' : frozen ? 'all' : 'head');
  if (lora && finetune !== 'lora') throw modelError('lora', `model.finetune is "${finetune}". Remove one of the two.`);
  return encoderModelSchema.parse({ ...options, finetune, ...(finetune === 'lora' && { lora: lora ?? {} }) });
}

export const isAdapterTensor = (name: string) => /\.lora_[AB]\.weight$/.test(name);

/** The backbone's tensors that stay as the checkpoint has them. `train.freeze` deals with any others as in every model. */
function listFrozenNames({ backbone }: PretrainedNetwork, { finetune, frozen }: EncoderModelOptions): string[] {
  const specs = freezeTensors(backbone.tensors, finetune === 'all' ? frozen : ['*']);
  return Object.keys(pickBy(specs, ({ role }, name) => role === 'frozen' && !isAdapterTensor(name)));
}

function createTextInputs(
  { manifest, tokenizer }: EncoderCheckpoint,
  { preprocessing }: PretrainedNetwork,
  options: EncoderModelOptions,
  schema: ClassifierSchema,
): Encoder['text'] {
  if (preprocessing.kind === 'image' || !tokenizer) {
    if (options.maxTokens) throw modelError('maxTokens', `${manifest.name} reads images, which have no tokens.`);
    if (schema.kind === 'image') return undefined;
    throw new SettingError(['model'], `${manifest.name} reads images, and this is ${schema.kind} data.`);
  }
  if (options.imageSize) throw modelError('imageSize', `${manifest.name} reads text.`);
  const { maxTokens = preprocessing.maxTokens } = options;
  if (maxTokens > preprocessing.context)
    throw modelError('maxTokens', `${manifest.name} has positions for ${preprocessing.context} tokens.`);
  const column = requireTextColumn(schema, manifest.name);
  const tokenize = createTokenize(tokenizer, preprocessing);
  return {
    maxTokens,
    encode: (rows) => encodeTexts(listTexts(rows, column), tokenize, maxTokens),
    listWarnings: (rows) => listTruncationWarnings(listTexts(rows, column), tokenize, maxTokens),
  };
}

/** Those of these tensors that the checkpoint has in the same shape. */
async function readCheckpointWeights({ assets, manifest }: EncoderCheckpoint, specs: ParameterSpecs): Promise<Tensors> {
  const { tensors } = decodeSafetensors(await assets.read(manifest.weights));
  const stored = Object.entries(specs).filter(([name, spec]) => name in tensors && sameSpec(tensors[name], spec));
  // A view would keep the whole file in memory.
  return Object.fromEntries(stored.map(([name, spec]) => [name, withData(spec, tensors[name].data.slice())]));
}

/** The checkpoint's values of these tensors, and seeded ones for those that it lacks. */
export async function readStartingWeights(checkpoint: EncoderCheckpoint, specs: ParameterSpecs, job: { seed: number }) {
  const stored = await readCheckpointWeights(checkpoint, specs);
  const seeded = seededInitialWeights(job, { tensors: pickBy(specs, (_, name) => !(name in stored)) });
  return Object.fromEntries(Object.keys(specs).map((name) => [name, stored[name] ?? seeded[name]]));
}

function buildClassifier(
  checkpoint: EncoderCheckpoint,
  written: EncoderModelOptions,
  schema: ClassifierSchema,
): EncoderClassifier {
  const { manifest, mapped } = checkpoint;
  const options = resolveFinetuning({ ...written, checkpoint: manifest });
  const { lora, imageSize, dropout } = options;
  if (getObjective(schema).isPerPixel)
    throw new SettingError(
      ['model'],
      `${manifest.name} gives one answer for a whole image, and masks need one a pixel.`,
    );
  const outputs = countOutputs(schema);
  const network = buildPretrainedNetwork(manifest.configs, { outputs, lora, imageSize, dropout }, manifest.name);
  const frozen: FrozenWeights = {
    names: new Set(listFrozenNames(network, options)),
    locate(name) {
      if (mapped && name in mapped) return mapped[name];
      throw new CoveyError('failed', `This process does not have "${name}" of ${manifest.name}.`);
    },
  };
  const [backbone, head] = [network.backbone, network.head].map((layer) => withFrozenWeights(layer, frozen));
  const tensors = { ...backbone.tensors, ...head.tensors };
  return {
    kind: 'classifier',
    options,
    tensors,
    frozenTensors: mapValues(
      pickBy(network.tensors, (_, name) => frozen.names.has(name)),
      (spec) => ({ ...spec, role: 'frozen' }),
    ),
    halves: cutStages(
      network,
      network.stages.map((stage) => withFrozenWeights(stage, frozen)),
      options.cut,
    ),
    forward: (x, pass) => head.forward(backbone.forward(x, pass), pass),
    encoder: {
      checkpoint,
      network,
      backbone,
      head,
      text: createTextInputs(checkpoint, network, options, schema),
      startingWeights: (job) => readStartingWeights(checkpoint, tensors, job),
    },
  };
}

/** The store must have the tokenizer, if there is one. */
export async function openEncoderCheckpoint(manifest: EncoderManifest, assets: AssetStore): Promise<EncoderCheckpoint> {
  const checkpoint: EncoderCheckpoint = {
    manifest,
    assets,
    tokenizer: manifest.tokenizer && JSON.parse(new TextDecoder().decode(await assets.read(manifest.tokenizer))),
    mapped: (await assets.has(manifest.weights)) ? await assets.map(manifest.weights) : undefined,
    buildClassifier: (options, schema) => buildClassifier(checkpoint, options, schema),
  };
  return checkpoint;
}
