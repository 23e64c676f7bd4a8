import type { Tokenizer } from '../../models/language/tokenizer.js';

/** What a decoder writes for the first bytes of a character whose other bytes are in tokens still to come. */
const UNFINISHED_CHARACTER = /\ufffd+$/;

/** Turns an answer's tokens into pieces of text as they are drawn. The pieces join to the text of the whole answer. */
export class TextStreamer {
  readonly #tokens: number[] = [];
  #emitted = '';

  constructor(
    private readonly tokenizer: Pick<Tokenizer, 'decode'>,
    private readonly emit: (text: string) => void,
  ) {}

  /** A token's text may depend on its neighbours, so the whole answer is decoded each time. */
  push(token: number): void {
    this.#tokens.push(token);
    this.advanceTo(this.tokenizer.decode(this.#tokens).replace(UNFINISHED_CHARACTER, ''));
  }

  /** Emits what `text` has beyond the pieces so far. Call it last with the whole answer, for what was held back. */
  advanceTo(text: string): void {
    if (text.length <= this.#emitted.length) return;
    this.emit(text.slice(this.#emitted.length));
    this.#emitted = text;
  }
}
