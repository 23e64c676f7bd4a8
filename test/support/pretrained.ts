// Tiny random checkpoints, laid out as those on the Hugging Face Hub are, and data for them.
import { readFileSync } from 'node:fs';
import { buildPretrainedNetwork } from '../../models/pretrained/build-network.js';
import { range } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { mapValues, pickBy } from '../../shared/objects.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { encodeSafetensors } from '../../shared/tensor/safetensors.js';
import { countElements, float32 } from '../../shared/tensor/tensor.js';
import { scratch } from './files.js';

const TOKENIZER_FILES = Object.fromEntries(
  ['tokenizer.json', 'tokenizer_config.json'].map((file) => [
    file,
    readFileSync(packagePath('test', 'fixtures', 'encoder', file)),
  ]),
);

const BERT_CONFIG = {
  model_type: 'bert',
  vocab_size: 60,
  max_position_embeddings: 24,
  hidden_size: 8,
  intermediate_size: 12,
  num_hidden_layers: 1,
  num_attention_heads: 2,
};

const SENTENCE_FILES = {
  modules: ['Transformer', 'Pooling', 'Normalize'].map((type, i) => ({
    path: i ? `${i}_${type}` : '',
    type: `sentence_transformers.models.${type}`,
  })),
  pooling: { pooling_mode_mean_tokens: true },
};

const IMAGE_STATISTICS = { mean: [0.5, 0.4, 0.3], std: [0.2, 0.25, 0.3] };

const CONFIGS = {
  bert: { config: BERT_CONFIG },
  sentence: { config: BERT_CONFIG, sentenceTransformers: SENTENCE_FILES },
  timm: {
    config: {
      architecture: 'resnet18',
      model_args: { layers: [1, 1, 1, 1], channels: [8, 8, 8, 8] },
      pretrained_cfg: { input_size: [3, 40, 40], crop_pct: 0.8, interpolation: 'bicubic', ...IMAGE_STATISTICS },
    },
  },
  dinov2: {
    config: {
      model_type: 'dinov2',
      hidden_size: 8,
      num_hidden_layers: 1,
      num_attention_heads: 2,
      image_size: 32,
      patch_size: 8,
    },
    preprocessor: {
      image_processor_type: 'BitImageProcessor',
      do_center_crop: true,
      size: { shortest_edge: 40 },
      crop_size: { height: 32, width: 32 },
      resample: 3,
      image_mean: IMAGE_STATISTICS.mean,
      image_std: IMAGE_STATISTICS.std,
    },
  },
};

/** The folder of a backbone with no head. `kind` is bert, sentence, timm or dinov2. */
export function writeCheckpoint(kind, seed = 1) {
  const configs = CONFIGS[kind];
  const { backbone, preprocessing } = buildPretrainedNetwork(configs, { outputs: 1 }, kind);
  const random = new SeededRandom(kind, seed);
  const weights = mapValues(
    pickBy(backbone.tensors, ({ role }) => role !== 'counter'),
    ({ shape, initial }) =>
      float32(
        range(countElements(shape)).map(() => initial(random) + 0.05 * random.normal()),
        shape,
      ),
  );
  const settings = {
    'config.json': configs.config,
    'preprocessor_config.json': configs.preprocessor,
    'modules.json': configs.sentenceTransformers?.modules,
    '1_Pooling/config.json': configs.sentenceTransformers?.pooling,
  };
  return scratch({
    ...mapValues(pickBy(settings, Boolean), (value) => JSON.stringify(value)),
    ...(preprocessing.kind === 'text' && TOKENIZER_FILES),
    'model.safetensors': encodeSafetensors(weights, { format: 'pt' }),
  });
}

/** Texts of different lengths, in which only the class "pet" has the word "cat". */
export function petNotes(count, seed) {
  const random = new SeededRandom('notes', seed);
  return range(count).map((row) => {
    const words = range(1 + random.below(2)).map(() => 'abcdefghij'[random.below(10)]);
    return {
      note: [...words, ...range(4 + random.below(3)).map(() => (row % 2 ? 'cat' : 'the'))].join(' '),
      kind: row % 2 ? 'pet' : 'other',
    };
  });
}
