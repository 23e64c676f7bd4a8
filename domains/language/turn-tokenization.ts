// The tokens of one answer after its prompt, as the model would write them.

import { type TextContent, toMessages } from '../../datasets/texts/record-forms.js';
import type { LanguageModel } from '../../models/language/model.js';
import { commonPrefixLength, type Sequence } from '../../models/language/packing.js';
import type { Tokenizer } from '../../models/language/tokenizer.js';
import type { ChatMessage, Prompt } from '../../shared/prompt-schema.js';
import { fitChatToTemplate } from './chat-formatting.js';

/**
 * The tokens of the joined text, cut after the prompt. Encoding the continuation alone would not do: SentencePiece puts a
 * space before every text.
 *
 * A token may span the cut, as in "a " + "cat". The prompt then keeps the tokens that it has at inference, unless encoding
 * the two apart changes the text.
 */
function tokenizeContinuation(tokenizer: Tokenizer, prompt: Prompt, continuation: string): Sequence {
  const promptTokens = tokenizer.prompt(prompt);
  const joined = tokenizer.prompt(prompt, continuation);
  const cut = commonPrefixLength(promptTokens, joined);
  if (cut < promptTokens.length) {
    const answer = tokenizer.encode(continuation);
    const spellsSameText = tokenizer.decode([...promptTokens, ...answer]) === tokenizer.decode(joined);
    if (spellsSameText || cut === 0) return { prompt: promptTokens, answer };
  }
  return { prompt: joined.slice(0, cut), answer: joined.slice(cut) };
}

/** What the template adds to a chat's prompt for its last message. Nothing, if it also rewrites the prompt. */
function formatLastTurn(tokenizer: Tokenizer, chat: readonly ChatMessage[]): string | undefined {
  const prompt = tokenizer.formatChat(chat.slice(0, -1));
  const whole = tokenizer.formatChat(chat, { addGenerationPrompt: false });
  return prompt !== undefined && whole?.startsWith(prompt) ? whole.slice(prompt.length) : undefined;
}

/** The text of a chat's last message as the template writes it, and the token with which the model ends it. */
function formatAnswer({ tokenizer, decoder }: LanguageModel, chat: readonly ChatMessage[]) {
  const { content, tool_calls: toolCalls, reasoning_content: reasoning } = chat[chat.length - 1];
  // Mistral's template moves the system prompt into a last turn of the user, and drops it once an answer follows.
  const withoutSystem = chat.filter(({ role }) => role !== 'system');
  const turn =
    formatLastTurn(tokenizer, chat) ??
    (withoutSystem.length > 1 ? formatLastTurn(tokenizer, withoutSystem) : undefined);
  if (turn === undefined) {
    if (toolCalls) throw new Error("its template writes a chat's start differently once a tool call follows");
    return { text: content, end: tokenizer.end };
  }
  // The content itself may quote an end token.
  const contentEnd = turn.includes(content.trim()) ? turn.indexOf(content.trim()) + content.trim().length : 0;
  const [ending] = [tokenizer.end, ...decoder.architecture.stops]
    .map((token) => ({ token, text: tokenizer.decode([token]) }))
    .map(({ token, text }) => ({ token, position: text ? turn.indexOf(text, contentEnd) : -1 }))
    .filter(({ position }) => position >= 0)
    .sort((a, b) => a.position - b.position);
  if (ending) return { text: turn.slice(0, ending.position), end: ending.token };
  // This template ends no turn with a token that stops the model, so the tokenizer's end token follows the bare answer.
  return { text: toolCalls || reasoning ? turn : content, end: tokenizer.end };
}

/** A prompt and its answer, with the end token last. Neither is cut to the context. */
export function tokenizeTurn(model: LanguageModel, { prompt = '', answer = '', answerDetails }: TextContent): Sequence {
  const { tokenizer } = model;
  const reply = { role: 'assistant', content: answer, ...answerDetails };
  const chat = fitChatToTemplate(tokenizer, [...toMessages(prompt), reply]);
  const { text, end } = formatAnswer(model, chat);
  const sequence = tokenizeContinuation(tokenizer, typeof prompt === 'string' ? prompt : chat.slice(0, -1), text);
  return { prompt: sequence.prompt, answer: [...sequence.answer, end] };
}
