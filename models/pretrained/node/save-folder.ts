// Writes a fine-tuned encoder as a folder that its own library loads: transformers, timm or sentence-transformers.

import { isRecord } from '../../../shared/objects.js';
import { encodeSafetensors } from '../../../shared/tensor/safetensors.js';
import type { Tensors } from '../../../shared/tensor/tensor.js';
import type { Encoder } from '../encoder.js';
import { findPoolingFolder } from './pooling-folder.js';

/** What the head's outputs mean. */
export interface HeadDescription {
  readonly labels: readonly string[];
  /** transformers' name for the objective. */
  readonly problemType?: string;
}

function buildConfig({ checkpoint, network }: Encoder, { labels, problemType }: HeadDescription) {
  const { config } = checkpoint.manifest.configs;
  const { preprocessing, library, className } = network;
  if (library === 'timm' && preprocessing.kind === 'image') {
    const { channels, size } = preprocessing;
    const { test_input_size, test_crop_pct, ...settings } = isRecord(config.pretrained_cfg)
      ? config.pretrained_cfg
      : {};
    const head = { num_classes: labels.length, label_names: labels };
    return { ...config, ...head, pretrained_cfg: { ...settings, ...head, input_size: [channels, size, size] } };
  }
  return {
    ...config,
    architectures: [className],
    torch_dtype: undefined,
    dtype: 'float32',
    problem_type: problemType,
    id2label: { ...labels },
    label2id: Object.fromEntries(labels.map((label, index) => [label, index])),
  };
}

/** The image processor's settings, with each length scaled to the size that the model was trained at. */
function buildPreprocessorConfig({ checkpoint, network: { preprocessing } }: Encoder) {
  const { preprocessor } = checkpoint.manifest.configs;
  if (!preprocessor || preprocessing.kind !== 'image') return undefined;
  const { size, crop_size: cropSize, do_center_crop: crops } = preprocessor;
  const finalSize = crops && cropSize ? cropSize : size;
  const factor = preprocessing.size / Number(isRecord(finalSize) ? Object.values(finalSize)[0] : finalSize);
  const scale = (length: unknown): unknown =>
    isRecord(length)
      ? Object.fromEntries(Object.entries(length).map(([key, value]) => [key, scale(value)]))
      : length && Math.floor(Number(length) * factor + 1e-9);
  return { ...preprocessor, size: scale(size), crop_size: scale(cropSize) };
}

function listSentenceTransformersFiles({ checkpoint, text }: Encoder): Record<string, unknown> {
  const { modules, pooling, settings } = checkpoint.manifest.configs.sentenceTransformers ?? {};
  const poolingFolder = findPoolingFolder(modules);
  if (!poolingFolder) return {};
  return {
    'modules.json': modules,
    'sentence_bert_config.json': { ...settings, max_seq_length: text?.maxTokens },
    [`${poolingFolder}/config.json`]: pooling,
  };
}

/** The folder's files by their paths. `weights` are all of the network's, with no adapter. */
export function encodeEncoderFolder(
  encoder: Encoder,
  weights: Tensors,
  head: HeadDescription,
  metadata: Record<string, string>,
): Record<string, Uint8Array> {
  const { tokenizer } = encoder.checkpoint;
  const settings = Object.entries({
    'config.json': buildConfig(encoder, head),
    'preprocessor_config.json': buildPreprocessorConfig(encoder),
    'tokenizer.json': tokenizer?.tokenizer,
    'tokenizer_config.json': tokenizer && { ...tokenizer.settings, model_max_length: encoder.text?.maxTokens },
    ...listSentenceTransformersFiles(encoder),
  }).filter(([, value]) => value);
  const encodeJson = (value: unknown) => new TextEncoder().encode(`${JSON.stringify(value, undefined, 2)}\n`);
  return {
    'model.safetensors': encodeSafetensors(weights, { format: 'pt', ...metadata }),
    ...Object.fromEntries(settings.map(([file, value]) => [file, encodeJson(value)])),
  };
}
