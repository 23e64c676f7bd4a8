import * as z from 'zod';
import type { LanguageModel, LoadedModel, Sequence, TopTokens } from '../../models/index.js';
import {
  type Field,
  float32,
  type HostTensor,
  int32,
  refuse,
  type TextRecord,
  tensors,
  tokenizeFinalTurns,
  total,
} from '../index.js';

/**
 * A model's predictions on the pool's answers. `losses` is each answer's negative log-likelihood. `tokens` has the k
 * likeliest tokens at each position of each answer, flattened, and `chances` their probabilities. These keys are sent.
 */
export type TopKProbabilities = Readonly<Record<'losses' | 'tokens' | 'chances', HostTensor>>;

/** The pool in one model's tokens. */
export class TokenizedPool {
  readonly sequences: readonly Sequence[];
  /** How many tokens are kept for each position. */
  readonly topK: number;
  readonly #offsets = [0];

  constructor(
    readonly model: LanguageModel,
    pool: readonly TextRecord[],
    topK: number,
  ) {
    this.sequences = tokenizeFinalTurns(model, pool);
    this.topK = Math.min(topK, model.decoder.architecture.vocabulary);
    for (const [i, { answer }] of this.sequences.entries())
      this.#offsets.push(this.#offsets[i] + answer.length * this.topK);
  }

  async computeTopK(loaded: LoadedModel): Promise<TopKProbabilities> {
    const scored = await loaded.alternatives(this.sequences, this.topK);
    const size = this.#offsets[this.sequences.length];
    const tokens = new Int32Array(size);
    const chances = new Float32Array(size);
    for (const [i, position] of scored.flatMap(({ places }) => places).entries()) {
      tokens.set(position.tokens, i * this.topK);
      chances.set(position.chances, i * this.topK);
    }
    return {
      losses: float32(scored.map(({ logProb }) => Math.max(0, -logProb))),
      tokens: int32(tokens),
      chances: float32(chances),
    };
  }

  /** One sample's top tokens, at each position of its answer. */
  sliceSample({ tokens, chances }: TopKProbabilities, sample: number): TopTokens[] {
    return this.sequences[sample].answer.map((_, position) => {
      const start = this.#offsets[sample] + position * this.topK;
      const sliceAt = ({ data }: HostTensor) => Array.from(data.subarray(start, start + this.topK));
      return { tokens: sliceAt(tokens), chances: sliceAt(chances) };
    });
  }

  /** Refuses probabilities that this model cannot have produced. */
  check({ losses, tokens, chances }: TopKProbabilities): void {
    const { vocabulary } = this.model.decoder.architecture;
    const allInRange = ({ data }: HostTensor, max: number) => data.every((value) => value >= 0 && value <= max);
    if (tokens.data.length !== this.#offsets[this.sequences.length])
      throw refuse("its knowledge does not fit its model's tokens for the pool");
    if (!allInRange(tokens, vocabulary - 1)) throw refuse('its knowledge has a token that its model lacks');
    if (!allInRange(chances, 1.001) || !allInRange(losses, Infinity))
      throw refuse('its knowledge has a probability outside 0..1');
  }
}

const tokensSchema = z.object({ tokens: z.object({ data: z.instanceof(Int32Array) }) });

/** The number of tokens depends on the sender's tokenizer, so the field only bounds it: a token is at least a byte. */
export function topKField(pool: readonly TextRecord[], topK: number): Field<TopKProbabilities> {
  const maxLength = topK * total(pool.map(({ answer }) => new TextEncoder().encode(answer).length + 2));
  const fieldOfLength = (length: number) =>
    tensors({
      losses: { dtype: 'float32', shape: [pool.length] },
      tokens: { dtype: 'int32', shape: [length] },
      chances: { dtype: 'float32', shape: [length] },
    }) as Field<TopKProbabilities>;
  const tokenCount = (value: unknown) => tokensSchema.safeParse(value).data?.tokens.data.length ?? 0;
  return {
    ...fieldOfLength(maxLength),
    specs: undefined,
    check: (value, name) => fieldOfLength(Math.min(tokenCount(value), maxLength)).check(value, name),
  };
}
