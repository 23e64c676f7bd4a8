import type { TextRecord } from '../../datasets/texts.js';
import type { LoadedModel } from '../../models/language/loaded.js';
import type { LanguageModel } from '../../models/language/model.js';
import type { Sequence } from '../../models/language/packing.js';
import type { Choices } from '../../models/language/sampling.js';
import { type Field, refuse, tensors } from '../../shared/fields.js';
import { isRecord, total } from '../../shared/records.js';
import { float32, type HostTensor, int32, isTensor } from '../../shared/tensor.js';
import { finalTurns } from '../common/texts.js';

/**
 * What a model makes of the pool's answers: the negative log-likelihood of each, and its likeliest `tokens` in the place of
 * each of their tokens, with their `chances`, one place after another.
 */
export type Knowledge = Readonly<Record<'losses' | 'tokens' | 'chances', HostTensor>>;

/** The pool in one model's tokens. */
export class Spelling {
  readonly sequences: readonly Sequence[];
  /** How many tokens are kept for each place. */
  readonly choices: number;
  readonly #starts = [0];

  constructor(
    readonly model: LanguageModel,
    pool: readonly TextRecord[],
    topK: number,
  ) {
    this.sequences = finalTurns(model, pool);
    this.choices = Math.min(topK, model.decoder.architecture.vocabulary);
    for (const [i, { answer }] of this.sequences.entries())
      this.#starts.push(this.#starts[i] + answer.length * this.choices);
  }

  async knowledgeOf(loaded: LoadedModel): Promise<Knowledge> {
    const scored = await loaded.alternatives(this.sequences, this.choices);
    const size = this.#starts[this.sequences.length];
    const tokens = new Int32Array(size);
    const chances = new Float32Array(size);
    for (const [i, place] of scored.flatMap(({ places }) => places).entries()) {
      tokens.set(place.tokens, i * this.choices);
      chances.set(place.chances, i * this.choices);
    }
    return {
      losses: float32(scored.map(({ logProb }) => Math.max(0, -logProb))),
      tokens: int32(tokens),
      chances: float32(chances),
    };
  }

  /** One sample's part of this model's knowledge. */
  choicesFor({ tokens, chances }: Knowledge, sample: number): Choices[] {
    return this.sequences[sample].answer.map((_, place) => {
      const start = this.#starts[sample] + place * this.choices;
      const part = ({ data }: HostTensor) => Array.from(data.subarray(start, start + this.choices));
      return { tokens: part(tokens), chances: part(chances) };
    });
  }

  /** Refuses knowledge that this model cannot have given. */
  check({ losses, tokens, chances }: Knowledge): void {
    const { vocabulary } = this.model.decoder.architecture;
    const within = ({ data }: HostTensor, most: number) => data.every((value) => value >= 0 && value <= most);
    if (tokens.data.length !== this.#starts[this.sequences.length])
      throw refuse("its knowledge does not fit its model's tokens for the pool");
    if (!within(tokens, vocabulary - 1)) throw refuse('its knowledge has a token that its model lacks');
    if (!within(chances, 1.001) || !within(losses, Infinity))
      throw refuse('its knowledge has a probability outside 0..1');
  }
}

/** Its length depends on the sender's tokenizer, so the field only bounds it: a token is at least a byte. */
export function knowledgeField(pool: readonly TextRecord[], topK: number): Field<Knowledge> {
  const most = topK * total(pool.map(({ answer }) => new TextEncoder().encode(answer).length + 2));
  const ofLength = (length: number) =>
    tensors({
      losses: { dtype: 'float32', shape: [pool.length] },
      tokens: { dtype: 'int32', shape: [length] },
      chances: { dtype: 'float32', shape: [length] },
    }) as Field<Knowledge>;
  const lengthOf = (value: unknown) => (isRecord(value) && isTensor(value.tokens) ? value.tokens.data.length : 0);
  return {
    ...ofLength(most),
    specs: undefined,
    check: (value, name) => ofLength(Math.min(lengthOf(value), most)).check(value, name),
  };
}
