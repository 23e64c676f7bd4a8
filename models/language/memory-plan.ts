// Estimates a language model's memory, and chooses how its passes keep within a budget.
import { QUERIES_PER_BLOCK, widensForDecoding } from '../../kernels/cpu/memory-limits.js';
import { inputError } from '../../shared/errors.js';
import { formatBytes, pluralize } from '../../shared/format.js';
import { total } from '../../shared/math.js';
import { countElements } from '../../shared/tensor/tensor.js';
import type { Architecture } from './architecture.js';
import { getWeightsAsset } from './checkpoint.js';
import type { LanguageModel } from './model.js';

/**
 * How a pass saves memory. With `blocks`, attention takes a block of queries at a time and the loss a chunk of the vocabulary.
 * With `recompute`, the backward pass also computes each layer's activations again.
 */
export type MemorySaving = 'none' | 'blocks' | 'recompute';

/** A pass has `rows` of `time` tokens, and scores `scored` of them. */
export interface PassSize {
  readonly rows: number;
  readonly time: number;
  readonly scored: number;
}

/** What a pass computes. */
export interface PassWork {
  /** The models that it runs, and whether it takes their gradients. */
  readonly models: readonly { readonly model: LanguageModel; readonly trains: boolean }[];
  /** Whether it reads all the logits at once, as distillation does. */
  readonly readsLogits: boolean;
}

export interface MemoryPlan {
  readonly saving: MemorySaving;
  /** Whether a pass keeps to the limits on single tensors and on tokens. A sequence that does not still runs, alone. */
  isWithinLimits(size: PassSize): boolean;
  isWithinBudget(size: PassSize): boolean;
}

/** The elements in the 128 MiB that WebGPU lets a buffer have. Both back ends keep to it, so that they batch alike. */
export const MAX_ELEMENTS = 2 ** 25;

/** The rows of the output layer that the loss takes at a time. */
export const VOCABULARY_CHUNK = 4096;

/** What a pass that saves memory gives to activations, however large the budget. More would make it little faster. */
const ACTIVATION_ALLOWANCE_BYTES = 2 ** 30;

/** A pass of fewer tokens spends so long on reading the weights that recomputing a larger one is faster. */
const MIN_EFFICIENT_TOKENS = 512;

/** Node, ONNX Runtime, a tokenizer and compiled steps. */
const RUNTIME_BYTES = 350e6;

/** A trained tensor is also held as a gradient, two moments, the next values of those, and a request and a reply. */
const COPIES_OF_TRAINED = 10;

/** How many tokens a pass that saves no memory may take. The second bound keeps a backward pass to a few gigabytes. */
export const maxTokensPerPass = ({ width, inner, layers }: Pick<Architecture, 'width' | 'inner' | 'layers'>) =>
  Math.floor(Math.min(MAX_ELEMENTS / Math.max(inner, 3 * width), 2 ** 24 / (width * layers)));

/** The limits on a pass that saves no memory. Changing them would change how runs batch, and so their bits. */
export function planPlainPasses(architectures: readonly Architecture[]): MemoryPlan {
  const largest = (key: 'width' | 'inner' | 'heads' | 'layers') => Math.max(...architectures.map((each) => each[key]));
  const maxTokens = maxTokensPerPass({ width: largest('width'), inner: largest('inner'), layers: largest('layers') });
  const heads = largest('heads');
  return {
    saving: 'none',
    isWithinBudget: () => true,
    isWithinLimits: ({ rows, time, scored }) =>
      rows * time <= maxTokens &&
      rows * heads * time ** 2 <= MAX_ELEMENTS &&
      scored * architectures[0].vocabulary <= MAX_ELEMENTS,
  };
}

/**
 * Plans passes over sequences of which the largest is `longest`. Short sequences run as they are, if the budget allows. Long
 * ones and quantised models save memory under any budget. Throws if `longest` cannot fit. With no budget, nothing is saved.
 */
export function planMemory(work: PassWork, longest: PassSize, memoryBytes: number | undefined): MemoryPlan {
  const architectures = work.models.map(({ model }) => model.decoder.architecture);
  const plain = planPlainPasses(architectures);
  if (memoryBytes === undefined) return plain;

  const freeBytes = memoryBytes - estimateFixedBytes(work);
  const within = (bytes: number, saving: MemorySaving) => (size: PassSize) =>
    estimateActivationBytes(work, saving, size) <= bytes;
  const isQuantized = work.models.some(({ model }) => model.checkpoint?.manifest.quantized);
  const isPlainWithinBudget = within(freeBytes, 'none');
  if (!isQuantized && plain.isWithinLimits(longest) && isPlainWithinBudget(longest))
    return { ...plain, isWithinBudget: isPlainWithinBudget };

  checkBudget(work, longest, memoryBytes);
  const allowance = Math.min(freeBytes, ACTIVATION_ALLOWANCE_BYTES);
  const efficient = { ...longest, time: Math.max(longest.time, MIN_EFFICIENT_TOKENS) };
  const trains = work.models.some((each) => each.trains);
  const saving = trains && !within(allowance, 'blocks')(efficient) ? 'recompute' : 'blocks';
  const widest = Math.max(...architectures.flatMap(({ width, inner }) => [3 * width, inner]));
  const logitsPerToken = countLogits(architectures[0], work.readsLogits);
  return {
    saving,
    isWithinLimits: ({ rows, time, scored }) => Math.max(rows * time * widest, scored * logitsPerToken) <= MAX_ELEMENTS,
    isWithinBudget: within(allowance, saving),
  };
}

/** A batch that decodes `sequences` answers to `prompts` prompts of up to `promptTokens`, in `slots` of the cache each. */
export type DecodingSize = Readonly<Record<'prompts' | 'sequences' | 'promptTokens' | 'slots', number>>;

/** Returns a function that says whether a batch can be decoded within the budget. */
export function planDecoding(model: LanguageModel, memoryBytes = Infinity): (size: DecodingSize) => boolean {
  const work = { models: [{ model, trains: false }], readsLogits: true };
  const { layers, keyValueHeads, headWidth } = model.decoder.architecture;
  const manifest = model.lora && model.checkpoint?.manifest;
  const copyBytes = manifest?.halfWeights && !manifest.quantized ? manifest.weights.size : 0;
  const freeBytes =
    memoryBytes - estimateFixedBytes(work) - (widensForDecoding(copyBytes, memoryBytes) ? copyBytes : 0);
  return ({ prompts, sequences, promptTokens, slots }) => {
    const cacheBytes = 4 * 2 * layers * keyValueHeads * headWidth * sequences * slots;
    const promptPass = { rows: prompts, time: promptTokens, scored: sequences };
    return cacheBytes + estimateActivationBytes(work, 'none', promptPass) <= freeBytes;
  };
}

/** The peak memory of a process that runs a pass, with the weights that it maps. */
export const estimateMemory = (work: PassWork, saving: MemorySaving, size: PassSize): number =>
  estimateFixedBytes(work) + estimateActivationBytes(work, saving, size);

/**
 * Throws, with the size that is needed, unless a model can score or train on a text of `tokens`. It reads no weights. `where`
 * is the text's file and line.
 */
export function requireMemory(
  model: LanguageModel,
  { tokens, scored = tokens, trains, where }: { tokens: number; scored?: number; trains: boolean; where?: string },
  memoryBytes = Infinity,
): void {
  const work = { models: [{ model, trains }], readsLogits: false };
  checkBudget(work, { rows: 1, time: tokens, scored }, memoryBytes, where);
}

function checkBudget(work: PassWork, longest: PassSize, memoryBytes: number, where?: string): void {
  const neededBytes = estimateMemory(work, 'recompute', longest);
  if (neededBytes <= memoryBytes) return;
  const [{ model, trains }] = work.models;
  // Rounded up to the digits that are printed, so that the size that the message names is enough.
  const unit = 10 ** (Math.floor(Math.log10(neededBytes)) - 2);
  const needed = formatBytes(Math.ceil(neededBytes / unit) * unit);
  const remedies = [
    `give it --memory ${needed.replace(' ', '')}`,
    ...(estimateFixedBytes(work) < memoryBytes ? ['shorten the longest texts'] : []),
    ...(model.lora && !model.checkpoint?.manifest.quantized ? ['set model.quantize'] : []),
  ];
  throw inputError(
    `${trains ? 'Training' : 'Running'} ${model.name} on ${pluralize(longest.time, 'token')}${where ? ` (${where})` : ''} needs about ` +
      `${needed} of memory, and this process has a budget of ${formatBytes(memoryBytes)}. To run it, ${remedies.join(', or ')}.`,
  );
}

/** How many logits a scored token has in memory at once. */
const countLogits = ({ vocabulary, rewards }: Architecture, keepsAll: boolean) =>
  rewards ? 1 : Math.min(vocabulary, keepsAll ? Infinity : VOCABULARY_CHUNK);

/** What does not depend on a pass's size. */
function estimateFixedBytes({ models }: PassWork): number {
  const bytesByModel = models.map(({ model, trains }) => {
    const { lora, checkpoint, tensors, decoder } = model;
    const variableBytes = 4 * total(Object.values(tensors).map(({ shape }) => countElements(shape)));
    const { width, inner } = decoder.architecture;
    // A compact matrix is expanded through temporaries, which the runtime's arena rounds up.
    const frozenBytes = lora && checkpoint ? getWeightsAsset(checkpoint.manifest).size + 5 * 4 * width * inner : 0;
    return frozenBytes + variableBytes * (trains ? COPIES_OF_TRAINED : 2);
  });
  return RUNTIME_BYTES + total(bytesByModel);
}

/** The factors count a pass's float32 values for each token, and were fitted to peaks on the CPU back end. */
function estimateActivationBytes(
  { models, readsLogits }: PassWork,
  saving: MemorySaving,
  { rows, time, scored }: PassSize,
): number {
  const valuesByModel = models.map(({ model, trains }) => {
    const { layers, width, inner, heads } = model.decoder.architecture;
    const scores = heads * (saving === 'none' ? time : Math.min(time, QUERIES_PER_BLOCK));
    const keptByLayer = { none: 8 * width + 4 * inner + scores, blocks: 8 * width + 4 * inner, recompute: 2 * width };
    const perToken = trains
      ? layers * keptByLayer[saving] + 16 * width + 8 * inner + 4 * scores
      : 10 * width + 4 * inner + 3 * scores;
    const logits = countLogits(model.decoder.architecture, saving === 'none' || readsLogits);
    return rows * time * perToken + scored * logits * (trains || readsLogits ? 4 : 3);
  });
  return 4 * total(valuesByModel);
}
