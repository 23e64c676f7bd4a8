import { concat, crossEntropy, dropout } from '../../../kernels/graph/functions.js';
import type { Tensor } from '../../../kernels/graph/tensor.js';
import type { Traced } from '../../../kernels/graph/trace.js';
import { range } from '../../../shared/math.js';
import { int32Rows } from '../../../shared/tensor/rows.js';
import type { Tensors } from '../../../shared/tensor/tensor.js';
import { buildScratchConfig, parseArchitecture } from '../../language/architecture.js';
import { createDecoder, type Decoder } from '../../language/decoder.js';
import type { Pass } from '../../nn/layer.js';
import type { RunStep } from '../inference-step-cache.js';
import { type BeamSearchResult, beamSearch, type SearchConstraint } from './beam-search.js';
import { DecoderState } from './decoder-state.js';
import type { SemanticIdShape } from './id-table.js';
import type { SemanticIdDecoderOptions } from './options.js';

/** The special tokens: the start of a sequence, and the start and the end of reasoning. The codes' tokens follow. */
export const BEGIN_TOKEN = 0;
export const THINK_START_TOKEN = 1;
export const THINK_END_TOKEN = 2;
const SPECIAL_TOKEN_COUNT = 3;

/** A GPT-2 decoder that generates semantic IDs. Each code of each level has its own token. */
export class SemanticIdDecoder {
  readonly decoder: Decoder;

  /** `context` is the length of the longest sequence. */
  constructor(
    private readonly options: Omit<SemanticIdDecoderOptions, keyof SemanticIdShape>,
    readonly shape: SemanticIdShape,
    context: number,
  ) {
    const sizes = { ...options, name: 'gpt' as const, context, tokenizer: { merges: [] } };
    this.decoder = createDecoder(parseArchitecture(buildScratchConfig(sizes, this.firstToken(shape.levels)), 'model'));
  }

  /** The token of code 0 at this level. */
  firstToken(level: number): number {
    return SPECIAL_TOKEN_COUNT + level * this.shape.codes;
  }

  tokenize(id: readonly number[]): number[] {
    return id.map((code, level) => this.firstToken(level) + code);
  }

  embed(tokens: Tensor, pass: Pass): Tensor {
    const vectors = this.decoder.embed(tokens, pass);
    return pass.seed ? dropout(vectors, this.options.dropout, pass.seed) : vectors;
  }

  /** The logits of one level's codes. */
  logits(states: Tensor, level: number, pass: Pass): Tensor {
    const rows = this.decoder.unembedding(pass).slice(0, this.firstToken(level), this.firstToken(level + 1));
    return states.matmul(rows, { transposeB: true });
  }

  /** The log-probability of each code of `ids` [..., levels], from the states [..., levels, width] before them. */
  logProbs(states: Tensor, ids: Tensor, pass: Pass): Tensor {
    const byLevel = range(this.shape.levels).map((level) =>
      crossEntropy(this.logits(states.slice(-2, level, level + 1), level, pass), ids.slice(-1, level, level + 1)),
    );
    return concat(byLevel, -1).neg();
  }

  /**
   * The log-probability of each code of `ids` [batch, candidates, levels], by teacher forcing. `context` is the cache
   * of a `DecoderState` after a prompt, with the prompt's final hidden state as `last`.
   */
  scoreIds(context: Traced, ids: Tensor, pass: Pass): Tensor {
    const [batch, candidates] = ids.shape;
    const { levels } = this.shape;
    const first = context.last.reshape([batch, 1, 1, -1]).broadcastTo([batch, candidates, 1, this.options.width]);
    const rest = levels > 1 ? [this.#decodePrefixes(context, ids.slice(2, 0, levels - 1), pass)] : [];
    return this.logProbs(concat([first, ...rest], 2), ids, pass);
  }

  /** Beam search after each prompt of a batch. `context` is as in `scoreIds`, and all of a search's beams share it. */
  beamSearch(
    run: RunStep,
    context: Tensors,
    constraints: readonly SearchConstraint[],
    beamWidth: number,
  ): Promise<BeamSearchResult[]> {
    const { levels, codes } = this.shape;
    return beamSearch(constraints, { levels, width: beamWidth }, async (beamPrefixes, level) => {
      const beams = Math.min(beamWidth, codes ** level);
      const paddedPrefixes = beamPrefixes.map((searchPrefixes) =>
        range(beams).map((beam) => searchPrefixes[beam] ?? range(level).fill(0)),
      );
      const batch: Tensors = level === 0 ? { last: context.last } : { ...context, prefixes: int32Rows(paddedPrefixes) };
      const { logProbs } = await run(`level ${level}`, batch, ({ prefixes, ...rest }, pass) => {
        const states = prefixes ? this.#decodePrefixes(rest, prefixes, pass).slice(2, level - 1, level) : rest.last;
        return { logProbs: this.logits(states, level, pass).logSoftmax() };
      });
      return (search, beam, code) => logProbs.data[(search * beams + beam) * codes + code];
    });
  }

  /** The hidden states of partial IDs [batch, candidates, length] after a prompt. */
  #decodePrefixes(context: Traced, prefixes: Tensor, pass: Pass): Tensor {
    const tokens = prefixes.add(pass.trace.iota(prefixes.shape[2]).mul(this.shape.codes).add(SPECIAL_TOKEN_COUNT));
    return new DecoderState(this.decoder, pass, context).branch(this.embed(tokens, pass));
  }
}
