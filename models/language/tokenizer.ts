import { Tokenizer as Library } from '@huggingface/tokenizers';
import { getErrorMessage, inputError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import type { ChatMessage, Prompt } from '../../shared/prompt-schema.js';
import type { ChatFormatter } from './chat-template.js';
import type { TokenizerOptions } from './options.js';
import { getTokenText } from './special-tokens.js';

/** The contents of `tokenizer.json` and of `tokenizer_config.json`. */
export interface TokenizerFiles {
  readonly tokenizer: Readonly<Record<string, unknown>>;
  readonly settings: Readonly<Record<string, unknown>>;
}

/** For a model that has no chat template. */
const formatTranscript = (messages: readonly ChatMessage[]) =>
  `${messages.map(({ role, content }) => `${role}: ${content}\n`).join('')}assistant:\n`;

export class Tokenizer {
  /** The id of the token that ends an answer. */
  readonly end: number;
  /** The id of the token that starts a text with no prompt. */
  readonly start: number;
  readonly #library: Library;
  readonly #formatChat: ChatFormatter | undefined;
  #vocabularyKey: string | undefined;

  /** `stops` are the end tokens that the model's config names. `formatChat` is its chat template, if it uses one. */
  constructor(
    readonly files: TokenizerFiles,
    { stops = [], formatChat }: { stops?: readonly number[]; formatChat?: ChatFormatter } = {},
  ) {
    const { tokenizer, settings } = files;
    try {
      this.#library = new Library(tokenizer, settings);
    } catch (error) {
      throw inputError(`The tokenizer cannot be read: ${getErrorMessage(error)}`);
    }
    this.#formatChat = formatChat;
    const findTokenId = (token: unknown) => (token ? this.#library.token_to_id(getTokenText(token)) : undefined);
    this.end = findTokenId(settings.eos_token) ?? stops[0];
    if (this.end === undefined) throw inputError('Neither the tokenizer nor config.json names an end-of-text token.');
    this.start = findTokenId(settings.bos_token) ?? this.end;
  }

  /** Whether the two tokenizers have the same vocabulary. */
  agreesWith(other: Tokenizer): boolean {
    return this.#getVocabularyKey() === other.#getVocabularyKey();
  }

  #getVocabularyKey(): string {
    const { model, added_tokens } = this.files.tokenizer as {
      model: { vocab: unknown };
      added_tokens?: { id: number; content: string }[];
    };
    this.#vocabularyKey ??= JSON.stringify([model.vocab, added_tokens?.map(({ id, content }) => [id, content])]);
    return this.#vocabularyKey;
  }

  /** Tokenizes text, and adds no special tokens. */
  encode(text: string): number[] {
    return this.#encode(text, false);
  }

  decode(tokens: readonly number[]): string {
    // A model's table may have more rows than the tokenizer has tokens.
    const validTokens = tokens.filter((token) => this.#library.id_to_token(token) !== undefined);
    return validTokens.length ? this.#library.decode(validTokens, { clean_up_tokenization_spaces: false }) : '';
  }

  /** The tokens of `text`, or undefined if they do not decode to exactly that text. */
  spell(text: string): number[] | undefined {
    const { ids } = this.#library.encode(text, { add_special_tokens: false });
    return ids.every(Number.isInteger) && this.decode(ids) === text ? ids : undefined;
  }

  /** A prompt in this model's format, and then any `continuation`, tokenized as one text. Never empty. */
  prompt(prompt: Prompt, continuation = ''): number[] {
    const chat = this.formatChat(typeof prompt === 'string' ? [{ role: 'user', content: prompt }] : prompt);
    const text = chat ?? (typeof prompt === 'string' ? prompt : formatTranscript(prompt));
    const tokens = this.#encode(text + continuation, chat === undefined);
    return tokens.length ? tokens : [this.start];
  }

  /** A chat as the model's template writes it, if it has one. The tools are those of the first message. */
  formatChat(messages: readonly ChatMessage[], { addGenerationPrompt = true } = {}): string | undefined {
    return this.#formatChat?.(messages, addGenerationPrompt);
  }

  #encode(text: string, addSpecialTokens: boolean): number[] {
    const { ids } = this.#library.encode(text, { add_special_tokens: addSpecialTokens });
    const isLossy =
      !ids.every(Number.isInteger) || (!this.#library.pre_tokenizer && !this.#library.normalizer && !this.spell(text));
    if (isLossy) throw inputError("it has a character that is not in the model's alphabet");
    return ids;
  }
}

const END_OF_TEXT = '<|endoftext|>';

/** GPT-2's spelling of bytes: a printable one stands for itself, and the rest count up from U+0100. */
function byteAlphabet(): string[] {
  let nextCodePoint = 256;
  const printable = (byte: number) => (byte > 32 && byte < 127) || (byte > 160 && byte !== 173);
  return range(256).map((byte) => String.fromCodePoint(printable(byte) ? byte : nextCodePoint++));
}

/** A byte-pair tokenizer for a model that is trained from scratch, in the files that `transformers` reads. */
export function buildTokenizerFiles({
  alphabet,
  merges: rawMerges,
}: TokenizerOptions): TokenizerFiles & { vocabulary: number } {
  const bytes = byteAlphabet();
  const toAlphabet = (text: string) =>
    alphabet ? text : Array.from(new TextEncoder().encode(text), (byte) => bytes[byte]).join('');
  const merges = rawMerges.map((pair) => pair.map(toAlphabet));
  const tokens = new Set(alphabet ?? bytes);
  for (const [i, pair] of merges.entries()) {
    if (!pair.every((half) => tokens.has(half)))
      throw inputError(`tokenizer.merges: [${rawMerges[i].join(', ')}] joins something that is not a token yet.`);
    tokens.add(pair.join(''));
  }
  const vocab = Object.fromEntries([...tokens, END_OF_TEXT].map((token, id) => [token, id]));
  const byteLevel = { type: 'ByteLevel', add_prefix_space: false, trim_offsets: false, use_regex: false };
  const end = {
    id: tokens.size,
    content: END_OF_TEXT,
    special: true,
    single_word: false,
    lstrip: false,
    rstrip: false,
    normalized: false,
  };
  return {
    vocabulary: tokens.size + 1,
    tokenizer: {
      version: '1.0',
      added_tokens: [end],
      normalizer: null,
      pre_tokenizer: alphabet ? null : byteLevel,
      post_processor: null,
      decoder: alphabet ? { type: 'Fuse' } : byteLevel,
      model: { type: 'BPE', vocab, merges },
    },
    settings: { tokenizer_class: 'PreTrainedTokenizerFast', bos_token: END_OF_TEXT, eos_token: END_OF_TEXT },
  };
}
