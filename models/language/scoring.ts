import { concat } from '../../kernels/graph/concat.js';
import { logSumExp, oneHot } from '../../kernels/graph/functions.js';
import { recomputed } from '../../kernels/graph/recompute.js';
import { requireFixedDim } from '../../kernels/graph/shape.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Traced } from '../../kernels/graph/trace.js';
import { range } from '../../shared/math.js';
import type { Pass } from '../nn/layer.js';
import { treeAttention } from './attention.js';
import type { Decoder } from './decoder.js';
import { type MemorySaving, VOCABULARY_CHUNK } from './memory-plan.js';
import type { PackedBatch } from './packing.js';

/** A model's outputs on given answers, as traced tensors. A step computes only those that it uses. */
export interface Scores {
  /** The log-probability of each answer's tokens, and 0 past its end. [sequences, answer] */
  readonly logProbs: Tensor;
  /** 1 on an answer's tokens. [sequences, answer] */
  readonly mask: Tensor;
  /** The last-layer state from which each token is predicted. [sequences, answer, width] */
  readonly states: Tensor;
  /** The model's first choice for each token. int32 [sequences, answer] */
  readonly likeliest: Tensor;
  /**
   * The logits at each scored position. Answers with a common prefix share theirs. They take much memory, which the other
   * scores can do without. [scored, vocabulary]
   */
  readonly logits: Tensor;
  /** Rearranges one value for each scored position by sequence, with 0 past an answer's end. [sequences, answer] */
  byToken(values: Tensor): Tensor;
  /** The log-probabilities of alternative tokens at each position. [sequences, answer, choices] */
  logProbsOf(choices: Tensor): Tensor;
}

/** The logits of states [scored, width], their log-sum-exp [scored, 1] and the index of the largest [scored]. */
type OutputLayer = Readonly<Record<'logits' | 'normalisers' | 'likeliest', Tensor>>;

function applyOutputLayer(states: Tensor, unembedding: Tensor): OutputLayer {
  const logits = states.matmul(unembedding, { transposeB: true });
  return { logits, normalisers: logSumExp(logits), likeliest: logits.argmax() };
}

/** Takes a chunk of the vocabulary at a time, so that all the logits exist at once only if a step reads `logits`. */
function applyOutputLayerInChunks(states: Tensor, unembedding: Tensor): OutputLayer {
  const vocabulary = requireFixedDim(unembedding.shape[0], 'A vocabulary');
  const chunks = range(Math.ceil(vocabulary / VOCABULARY_CHUNK)).map((index) => {
    const start = index * VOCABULARY_CHUNK;
    const rows = unembedding.slice(0, start, Math.min(start + VOCABULARY_CHUNK, vocabulary));
    const logits = states.matmul(rows, { transposeB: true });
    return {
      logits,
      normalisers: recomputed(states, () => logSumExp(logits)),
      largest: logits.max({ axis: -1, keepDims: true }),
      likeliest: logits.argmax().add(start).cast('float32').reshape([-1, 1]),
    };
  });
  const join = (key: keyof (typeof chunks)[number]) =>
    concat(
      chunks.map((chunk) => chunk[key]),
      1,
    );
  const isBestChunk = oneHot(join('largest').argmax(), chunks.length);
  return {
    logits: join('logits'),
    normalisers: logSumExp(join('normalisers')),
    likeliest: join('likeliest').mul(isBestChunk).sum({ axis: -1 }).cast('int32'),
  };
}

export function traceScores(
  decoder: Decoder,
  batch: Traced<keyof PackedBatch>,
  pass: Pass,
  saving: MemorySaving = 'none',
): Scores {
  const { tokens, positions, ends, scored, at, targets, mask } = batch;
  const runDecoder = () =>
    decoder.states(decoder.embed(tokens, pass), positions, treeAttention(ends), pass, {
      recompute: saving === 'recompute',
    });
  const scoredStates = (saving === 'none' ? runDecoder() : pass.trace.withFusedAttention(runDecoder)).gather(scored);
  const states = scoredStates.gather(at);
  const unembedding = decoder.unembedding(pass);
  const inChunks = saving !== 'none' && requireFixedDim(unembedding.shape[0], 'A vocabulary') > VOCABULARY_CHUNK;
  const { logits, normalisers, likeliest } = (inChunks ? applyOutputLayerInChunks : applyOutputLayer)(
    scoredStates,
    unembedding,
  );
  // A target's logit is worked out again from its row, since picking it out would make a gradient as large as `logits`.
  const targetLogits = states.mul(unembedding.gather(targets)).sum({ axis: -1 });
  const normaliser = normalisers.reshape([-1]).gather(at);
  return {
    logProbs: targetLogits.sub(normaliser).mul(mask),
    mask,
    states,
    likeliest: likeliest.gather(at),
    logits,
    byToken: (values) => values.gather(at).mul(mask),
    logProbsOf: (choices) =>
      states
        .reshape([...at.shape, 1, -1])
        .mul(unembedding.gather(choices))
        .sum({ axis: -1 })
        .sub(normaliser.reshape([...at.shape, 1])),
  };
}
