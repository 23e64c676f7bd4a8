import type { Variables } from '../../kernels/engine.js';
import { inputError } from '../../shared/errors.js';
import { mapValues, pickBy } from '../../shared/objects.js';
import type { SeededRandom } from '../../shared/random/seeded.js';
import { decodeHeader, decodeTensor } from '../../shared/tensor/safetensors.js';
import { type Tensors, withData } from '../../shared/tensor/tensor.js';
import { initialWeights, type ParameterSpecs } from '../nn/layer.js';
import {
  type Architecture,
  buildScratchConfig,
  parseArchitecture,
  type TransformersConfig,
  toRewardModelConfig,
} from './architecture.js';
import { type CheckpointManifest, getWeightsAsset, type LanguageCheckpoint } from './checkpoint.js';
import { createDecoder, type Decoder, REWARD_HEAD } from './decoder.js';
import { type LanguageOptions, type LoraOptions, loraSchema, type ScratchOptions } from './options.js';
import { buildTokenizerFiles, Tokenizer } from './tokenizer.js';

export interface LanguageModel {
  readonly kind: 'language';
  readonly options: LanguageOptions;
  /** The model's name in error messages. */
  readonly name: string;
  readonly config: TransformersConfig;
  readonly checkpoint?: LanguageCheckpoint;
  readonly lora?: LoraOptions;
  readonly decoder: Decoder;
  readonly tokenizer: Tokenizer;
  /** The tensors that are trained and sent: the adapter's if there is one, and otherwise every weight. */
  readonly tensors: ParameterSpecs;
  /** The initial values of `tensors`: the checkpoint's, or else drawn from `random`. */
  start(random: SeededRandom): Promise<Tensors>;
  /** The other variables that a forward pass reads: constants, and under LoRA the base model's weights. */
  frozen(): Promise<Variables>;
}

/** A reward head trains beside the adapter, and is saved with it. */
export const isAdapterTensor = (name: string) => name.includes('.lora_') || name === REWARD_HEAD;

export function describeScratchModel(options: ScratchOptions) {
  const { vocabulary, ...tokenizer } = buildTokenizerFiles(options.tokenizer);
  return { config: buildScratchConfig(options, vocabulary), tokenizer };
}

function resolveLoraOptions(options: LanguageOptions, checkpoint?: LanguageCheckpoint): LoraOptions | undefined {
  if (options.name !== 'pretrained') return undefined;
  const adapter = checkpoint?.manifest.adapter;
  const saved = adapter && { ...adapter.lora, dropout: adapter.dropout };
  if (saved && options.lora !== undefined)
    throw inputError('model.lora: an adapter brings its own settings. Leave it out.');
  return options.lora === false ? undefined : (saved ?? options.lora ?? loraSchema.parse({}));
}

/** Adds what a checkpoint has beside its config. Quantised projections are all stored as [outputs, inputs]. */
const applyManifest = (architecture: Architecture, manifest?: CheckpointManifest): Architecture => ({
  ...architecture,
  stops: [...new Set([...architecture.stops, ...(manifest?.stops ?? [])])],
  inputsFirst: architecture.inputsFirst && !manifest?.quantized,
});

/** Those of a safetensors file's tensors that `wanted` names. */
function decodeWanted(file: Uint8Array, wanted: ParameterSpecs): Tensors {
  const entries = decodeHeader(file, file.length).entries.filter(({ name }) => name in wanted);
  return Object.fromEntries(
    entries.map((entry) => [entry.name, decodeTensor(entry, file.subarray(entry.start, entry.end))]),
  );
}

/** A `pretrained` model needs its checkpoint. Another has one only if it starts from a file. */
export function buildLanguageModel(options: LanguageOptions, checkpoint?: LanguageCheckpoint): LanguageModel {
  if (options.name === 'pretrained' && !checkpoint)
    throw inputError('model.from: give a name on the Hugging Face Hub, or a folder.');
  const { config: baseConfig, tokenizer: files } = checkpoint
    ? { config: checkpoint.manifest.config, tokenizer: checkpoint.tokenizer }
    : describeScratchModel(options as ScratchOptions);
  const name = options.name === 'pretrained' && checkpoint ? checkpoint.manifest.name : `the model "${options.name}"`;
  const config = options.reward || checkpoint?.manifest.adapter?.reward ? toRewardModelConfig(baseConfig) : baseConfig;
  const lora = resolveLoraOptions(options, checkpoint);
  const decoder = createDecoder(applyManifest(parseArchitecture(config, name), checkpoint?.manifest), lora);
  const tensors = pickBy(decoder.tensors, (_, tensor) => !lora || isAdapterTensor(tensor));
  const baseWeights = checkpoint && getWeightsAsset(checkpoint.manifest);
  const storedWeights = lora ? checkpoint?.manifest.adapter?.weights : baseWeights;
  let tokenizer: Tokenizer | undefined;
  return {
    kind: 'language',
    options,
    name,
    config,
    checkpoint,
    lora,
    decoder,
    tensors,
    // A large vocabulary takes a while to index, and a client needs only its own model's.
    get tokenizer() {
      const chat = options.name === 'pretrained' && options.chat;
      const date = (options.name === 'pretrained' ? options.date : undefined) ?? checkpoint?.manifest.date;
      tokenizer ??= new Tokenizer(files, {
        stops: decoder.architecture.stops,
        formatChat: chat ? checkpoint?.parseChatTemplate(date) : undefined,
      });
      return tokenizer;
    },
    async start(random) {
      // A new adapter on a reward model starts from that model's head.
      const source = storedWeights ?? (parseArchitecture(baseConfig, name).rewards ? baseWeights : undefined);
      const saved = checkpoint && source ? decodeWanted(await checkpoint.assets.read(source), tensors) : {};
      const initialized = initialWeights(
        pickBy(tensors, (_, tensor) => !(tensor in saved)),
        random,
      );
      return mapValues(tensors, (spec, tensor) => initialized[tensor] ?? withData(spec, saved[tensor].data));
    },
    async frozen() {
      return {
        ...decoder.constants,
        ...(lora && checkpoint && (await checkpoint.assets.map(getWeightsAsset(checkpoint.manifest)))),
      };
    },
  };
}
