// Named-entity recognition with a checkpoint of transformers' classes for token classification.
import { BATCH } from '../../datasets/symbolic-batch-size.js';
import type { Compute } from '../../kernels/engine.js';
import { symbolic } from '../../kernels/graph/shape.js';
import { inputError } from '../../shared/errors.js';
import { argmax, mean, total } from '../../shared/math.js';
import { int32 } from '../../shared/tensor/tensor.js';
import { padRows } from '../language/packing.js';
import { Pass } from '../nn/layer.js';
import { chain } from '../nn/stages.js';
import { inBatches } from '../ranking/in-batches.js';
import { buildPretrainedNetwork } from './build-network.js';
import type { EncoderCheckpoint } from './encoder.js';
import { withFrozenWeights } from './frozen-weights.js';
import { type EncoderConfigs, PADDING_ID, type PretrainedNetwork, type TextPreprocessing } from './network.js';
import { createTokenize, type Tokenize } from './text-inputs.js';
import { dense } from './transformer-encoder.js';

export interface NamedEntity {
  readonly start: number;
  readonly end: number;
  /** The checkpoint's label without its `B-` or `I-`, such as `PER`. */
  readonly type: string;
  /** The mean, over the entity's words, of the probability of that type. */
  readonly probability: number;
}

/** Finds the entities of each text, whatever its length. */
export type FindEntities = (texts: readonly string[]) => Promise<NamedEntity[][]>;

export interface EntityRecognizer {
  /** The types of entity that it knows. */
  readonly types: readonly string[];
  load(compute: Compute): Promise<FindEntities>;
}

const OUTSIDE = 'O';
const BATCH_SIZE = 16;
const MAX_WINDOW_TOKENS = 256;
/** A long text is read in windows. Each but the first also reads this many words before its own, as context. */
const CONTEXT_WORDS = 8;
/** A word's type is read from its first token, so the rest of a very long one can be left out. */
const MAX_WORD_TOKENS = 12;
const WORD_OR_SYMBOL = /[\p{L}\p{M}\p{N}]+|\S/gu;

/** A text encoder with a linear layer in place of its pooling, from [batch, time] to [batch, time, labels]. */
export function buildTokenClassifier(configs: EncoderConfigs, labelCount: number, source: string): PretrainedNetwork {
  const network = buildPretrainedNetwork(configs, { outputs: labelCount }, source);
  if (network.preprocessing.kind !== 'text') throw inputError(`${source} reads images, and so cannot find entities.`);
  const backboneStages = network.stages.slice(0, network.backboneStageCount - 1);
  const head = dense('classifier', network.width, labelCount);
  const stages = [...backboneStages, head];
  return {
    ...network,
    ...chain(stages),
    stages,
    backboneStageCount: backboneStages.length,
    // A checkpoint must have all of a backbone's tensors, and nothing here will train the head.
    backbone: chain(stages),
    head: chain([]),
    listStoredNames: (tensor) => (tensor in head.tensors ? [tensor] : network.listStoredNames(tensor)),
  };
}

interface Word {
  readonly start: number;
  readonly end: number;
  readonly tokens: readonly number[];
}

/**
 * A cased model misses a name that is written as "marcus" or "MARCUS". So a word is read with an initial capital if the
 * vocabulary spells it in fewer tokens that way.
 */
function splitIntoWords(text: string, tokenize: Tokenize): Word[] {
  return [...text.matchAll(WORD_OR_SYMBOL)].map(({ 0: word, index: start }) => {
    const space = text[start - 1] === ' ' ? ' ' : '';
    const encode = (spelling: string) => tokenize(space + spelling).slice(1, -1);
    const written = encode(word);
    const capitalized = written.length > 1 ? encode(word[0].toUpperCase() + word.slice(1).toLowerCase()) : written;
    const tokens = capitalized.length < written.length ? capitalized : written;
    return { start, end: start + word.length, tokens: tokens.slice(0, MAX_WORD_TOKENS) };
  });
}

interface Window {
  readonly context: readonly Word[];
  readonly words: readonly Word[];
  /** Of both, without the special tokens. */
  readonly tokens: readonly number[];
}

const listTokens = (words: readonly Word[]) => words.flatMap(({ tokens }) => tokens);

function splitIntoWindows(words: readonly Word[], maxTokens: number): Window[] {
  const windows: Window[] = [];
  for (let start = 0, end = 0; start < words.length; start = end) {
    const before = words.slice(Math.max(0, start - CONTEXT_WORDS), start);
    const context = listTokens(before).length > maxTokens / 2 ? [] : before;
    let length = listTokens(context).length;
    do length += words[end++].tokens.length;
    while (end < words.length && length + words[end].tokens.length <= maxTokens);
    const own = words.slice(start, end);
    windows.push({ context, words: own, tokens: listTokens([...context, ...own]) });
  }
  return windows;
}

interface Prediction {
  readonly type: string;
  readonly probability: number;
}

/** Joins neighbouring words of one type. */
function groupIntoEntities(words: readonly (Word & Prediction)[]): NamedEntity[] {
  const runs: (Word & Prediction)[][] = [];
  for (const [i, word] of words.entries()) {
    if (word.type === OUTSIDE) continue;
    if (words[i - 1]?.type === word.type) runs[runs.length - 1].push(word);
    else runs.push([word]);
  }
  return runs.map((run) => ({
    start: run[0].start,
    end: run[run.length - 1].end,
    type: run[0].type,
    probability: mean(run.map(({ probability }) => probability)),
  }));
}

/** `labels` name the checkpoint's outputs, in the scheme of CoNLL: `O`, `B-PER`, `I-PER` and so on. */
export function createEntityRecognizer(
  { manifest, tokenizer, mapped }: Required<Pick<EncoderCheckpoint, 'manifest' | 'tokenizer' | 'mapped'>>,
  labels: readonly string[],
): EntityRecognizer {
  const network = buildTokenClassifier(manifest.configs, labels.length, manifest.name);
  const frozen = withFrozenWeights(network, { names: new Set(Object.keys(mapped)), locate: (name) => mapped[name] });
  const preprocessing = network.preprocessing as TextPreprocessing;
  const tokenize = createTokenize(tokenizer, preprocessing);
  const [firstToken, lastToken] = tokenize('');
  const maxTokens = Math.min(MAX_WINDOW_TOKENS, preprocessing.maxTokens) - 2;
  const labelTypes = labels.map((label) => label.replace(/^[BIES]-/, ''));
  const types = [...new Set(labelTypes)];

  function predictType(labelProbabilities: ArrayLike<number>): Prediction {
    const sums = types.map((type) => total(labelTypes.map((each, i) => (each === type ? labelProbabilities[i] : 0))));
    const best = argmax(sums);
    return { type: types[best], probability: sums[best] };
  }

  return {
    types: types.filter((type) => type !== OUTSIDE),
    async load(compute) {
      const inputs = { ids: { dtype: 'int32', shape: [BATCH, symbolic('time')] } } as const;
      const step = (await compute.load({})).step(inputs, ({ ids }, trace) => ({
        probabilities: frozen.forward(ids, new Pass(trace)).softmax(),
      }));

      async function* predictWords(windows: readonly Window[]): AsyncGenerator<[Word, Prediction]> {
        const rows = windows.map(({ tokens }) => [firstToken, ...tokens, lastToken]);
        const { data, shape } = (await step({ ids: int32(...padRows(rows, { fill: () => PADDING_ID })) }))
          .probabilities;
        for (const [row, { context, words }] of windows.entries()) {
          let position = row * shape[1] + 1 + listTokens(context).length;
          for (const word of words) {
            yield [word, predictType(data.subarray(position * labels.length, (position + 1) * labels.length))];
            position += word.tokens.length;
          }
        }
      }

      return async (texts) => {
        const wordsByText = texts.map((text) => splitIntoWords(text, tokenize).filter(({ tokens }) => tokens.length));
        // Windows of like length make a batch with little padding.
        const windows = wordsByText
          .flatMap((words) => splitIntoWindows(words, maxTokens))
          .sort((a, b) => a.tokens.length - b.tokens.length);
        const predictions = new Map<Word, Prediction>();
        for (const batch of inBatches(windows, BATCH_SIZE))
          for await (const [word, prediction] of predictWords(batch)) predictions.set(word, prediction);
        return wordsByText.map((words) =>
          groupIntoEntities(words.map((word) => ({ ...word, ...(predictions.get(word) as Prediction) }))),
        );
      };
    },
  };
}
