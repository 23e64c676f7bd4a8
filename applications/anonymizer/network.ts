import { INTENTS, PERSONAL_ATTRIBUTES } from '../../datasets/ranking/attribute-and-intent-labels.js';
import { softplus } from '../../kernels/graph/functions.js';
import { symbolic } from '../../kernels/graph/shape.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Traced } from '../../kernels/graph/trace.js';
import { bindLayers, collectParameterSpecs, type Layer, type Pass, sequential } from '../../models/nn/layer.js';
import { linear, relu } from '../../models/nn/layers.js';
import { floatInput } from '../../models/ranking/input-specs.js';
import { stackVectors } from '../../models/text/encoder.js';
import { float32, type Tensors } from '../../shared/tensor/tensor.js';
import type { PostExample } from './training-examples.js';

const [POSTS, WORDS] = ['posts', 'words'].map(symbolic);
const HIDDEN_WIDTH = 128;
/** Few words are cues, so an untrained model starts by finding none. */
const CUE_PRIOR_LOGIT = -4;

/** `intent` classifies a post's embedding, and `cue` a word's. */
export type Head = 'intent' | 'cue';

/** Stacks one field of each row, padded to `width`. */
function stackField<Key extends string>(rows: readonly Record<Key, ArrayLike<number>>[], key: Key, width: number) {
  const values = rows.map((row) => row[key]);
  return stackVectors(values, width);
}

/** Two small heads on a frozen sentence encoder, whose embeddings have this `width`. */
export class IntentAnonyNetwork {
  readonly tensors;
  readonly inputs;
  readonly #heads: Record<Head, Layer>;

  constructor(private readonly width: number) {
    this.#heads = {
      intent: linear(width, INTENTS.length),
      cue: sequential({
        fc1: linear(width, HIDDEN_WIDTH),
        relu,
        fc2: linear(HIDDEN_WIDTH, PERSONAL_ATTRIBUTES.length),
        prior: (x) => x.add(CUE_PRIOR_LOGIT),
      }),
    };
    this.tensors = collectParameterSpecs(this.#heads);
    this.inputs = {
      posts: floatInput(POSTS, width),
      intents: floatInput(POSTS, INTENTS.length),
      words: floatInput(WORDS, width),
      cueLabels: floatInput(WORDS, PERSONAL_ATTRIBUTES.length),
      wordWeights: floatInput(WORDS),
    };
  }

  pack(examples: readonly PostExample[]): Tensors {
    const labelledWords = examples.flatMap(({ words }) => words);
    // A step cannot take an empty tensor, so the first word is a dummy with a weight of 0.
    const words = [{ vector: [], cueLabels: [] }, ...labelledWords];
    return {
      posts: stackField(examples, 'vector', this.width),
      intents: stackField(examples, 'intents', INTENTS.length),
      words: stackField(words, 'vector', this.width),
      cueLabels: stackField(words, 'cueLabels', PERSONAL_ATTRIBUTES.length),
      wordWeights: float32([0, ...labelledWords.map(() => 1 / labelledWords.length)]),
    };
  }

  /** Embeddings have unit length, but the layers' initialisation assumes that each element has unit variance. */
  #logits(head: Head, embeddings: Tensor, pass: Pass): Tensor {
    return bindLayers(this.#heads, pass)(head, embeddings.mul(Math.sqrt(this.width)));
  }

  /** A post has one distribution over the intents, but a word may reveal any number of attributes. */
  probabilities(head: Head, embeddings: Tensor, pass: Pass): Tensor {
    const logits = this.#logits(head, embeddings, pass);
    return head === 'intent' ? logits.softmax() : logits.sigmoid();
  }

  /** The cross-entropy of the posts' intents, plus the binary cross-entropy of the words' labels. */
  loss({ posts, intents, words, cueLabels, wordWeights }: Traced, pass: Pass): Tensor {
    const cueLogits = this.#logits('cue', words, pass);
    const intentLoss = this.#logits('intent', posts, pass).logSoftmax().mul(intents).sum({ axis: 1 }).mean().neg();
    const wordLosses = softplus(cueLogits).sub(cueLogits.mul(cueLabels)).sum({ axis: 1 });
    return intentLoss.add(wordLosses.mul(wordWeights).sum());
  }
}
