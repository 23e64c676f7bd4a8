import { Template } from '@huggingface/jinja';
import { Tokenizer as Library } from '@huggingface/tokenizers';
import { getErrorMessage, inputError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import { isRecord } from '../../shared/objects.js';
import type { ChatMessage, Prompt } from '../../shared/prompt-schema.js';
import type { TokenizerOptions } from './options.js';

/** The contents of `tokenizer.json` and of `tokenizer_config.json`. */
export interface TokenizerFiles {
  readonly tokenizer: Readonly<Record<string, unknown>>;
  readonly settings: Readonly<Record<string, unknown>>;
}

const tokenText = (token: unknown) => String(isRecord(token) ? token.content : (token ?? ''));

function parseChatTemplate({ chat_template: chatTemplate }: TokenizerFiles['settings']): Template | undefined {
  const text = Array.isArray(chatTemplate)
    ? chatTemplate.find(({ name }) => name === 'default')?.template
    : chatTemplate;
  return typeof text === 'string' ? new Template(text) : undefined;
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
  readonly #template: Template | undefined;
  #vocabularyKey: string | undefined;

  /** `stops` are the end tokens that the model's config names. */
  constructor(
    readonly files: TokenizerFiles,
    { stops = [], chat = true }: { stops?: readonly number[]; chat?: boolean } = {},
  ) {
    const { tokenizer, settings } = files;
    try {
      this.#library = new Library(tokenizer, settings);
      this.#template = chat ? parseChatTemplate(settings) : undefined;
    } catch (error) {
      throw inputError(`The tokenizer cannot be read: ${getErrorMessage(error)}`);
    }
    const findTokenId = (token: unknown) => (token ? this.#library.token_to_id(tokenText(token)) : undefined);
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

  /** A prompt in this model's format, ready for the answer to follow. Never empty. */
  prompt(prompt: Prompt): number[] {
    const messages = typeof prompt === 'string' ? [{ role: 'user', content: prompt }] : prompt;
    const tokens = this.#template
      ? this.#encode(this.#render(this.#template, messages), false)
      : this.#encode(typeof prompt === 'string' ? prompt : formatTranscript(prompt), true);
    return tokens.length ? tokens : [this.start];
  }

  #render(template: Template, messages: readonly ChatMessage[]): string {
    const { bos_token, eos_token } = this.files.settings;
    const tokens = { bos_token: tokenText(bos_token), eos_token: tokenText(eos_token) };
    try {
      return template.render({ messages, add_generation_prompt: true, ...tokens });
    } catch (error) {
      throw inputError(`the model's chat template refuses it (${getErrorMessage(error)})`);
    }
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
