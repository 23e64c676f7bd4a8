// The forms in which data sets for language models are published, and the one that Covey trains on.

import { isRecord, pickBy } from '../../shared/objects.js';
import type { AnswerDetails, ChatMessage, Prompt } from '../../shared/prompt-schema.js';
import { readMessages, readTools } from './chat-messages.js';
import type { FieldReader } from './field-reader.js';
import { readWordProblem } from './word-problems.js';

export interface TextContent {
  /** Without one, `answer` is running text. */
  readonly prompt?: Prompt;
  /** The target of supervised training. */
  readonly answer?: string;
  /** The answer's tool calls or reasoning, if it has any. */
  readonly answerDetails?: AnswerDetails;
  /** A worse answer, for DPO or a reward model to learn from. */
  readonly rejected?: string;
  readonly rejectedDetails?: AnswerDetails;
  /** What a verifier judges a response by. */
  readonly reference?: string;
}

export const CHAT_FIELDS = ['messages', 'conversations', 'conversation'];
export const PROMPT_FIELDS = ['prompt', 'question', 'instruction', 'input'];
export const ANSWER_FIELDS = ['answer', 'completion', 'response', 'output'];

const holdsMessages = (value: unknown) => Array.isArray(value) || isRecord(value);

export const toMessages = (prompt: Prompt): ChatMessage[] =>
  typeof prompt === 'string' ? [{ role: 'user', content: prompt }] : prompt;

/** Whether supervised training learns the message at this position of a chat. */
export const isTrainedTurn = ({ role, weight }: ChatMessage, position: number) =>
  role === 'assistant' && weight !== 0 && position > 0;

/** An assistant's message as the answer to those before it. */
export function toAnsweredPrompt(messages: readonly ChatMessage[], position: number): TextContent {
  const { content, tool_calls, reasoning_content } = messages[position];
  const details = pickBy({ tool_calls, reasoning_content }, Boolean);
  return {
    prompt: messages.slice(0, position),
    answer: content,
    ...(Object.keys(details).length > 0 && { answerDetails: details }),
  };
}

/** A chat that ends with the assistant has an answer: its last turn that is trained on. */
function splitChat(messages: ChatMessage[]): TextContent {
  const position = messages.at(-1)?.role === 'assistant' ? messages.findLastIndex(isTrainedTurn) : -1;
  return position < 0 ? { prompt: messages } : toAnsweredPrompt(messages, position);
}

/** A prompt is continued as it stands. A question or an instruction gets a line of its own, as does what it is about. */
function readPrompt(record: FieldReader): Prompt | undefined {
  const chatField = record.find(...CHAT_FIELDS);
  if (chatField) return readMessages(record, chatField);
  if (Array.isArray(record.peek('prompt'))) return readMessages(record, 'prompt');
  if (record.find('prompt')) return record.readText('prompt');
  const question = record.readText('question', 'instruction');
  if (question === undefined && !(record.find('input') && record.find(...ANSWER_FIELDS, 'chosen'))) return undefined;
  const lines = [question, record.readText('input'), record.readText('context')].filter(Boolean);
  return lines.map((line) => `${line}\n`).join('');
}

const isSameJson = (a: unknown, b: unknown) => JSON.stringify(a) === JSON.stringify(b);

/** Reads the field `name` as the answer to `prompt`: a text, the messages that follow, or the whole chat. */
function readAnswer(record: FieldReader, name: string, prompt: Prompt): TextContent {
  if (!holdsMessages(record.peek(name))) return { prompt, answer: record.readText(name) };
  const messages = readMessages(record, name);
  const isWholeChat =
    typeof prompt === 'string' ? !prompt || messages[0].role !== 'assistant' : isSameJson(messages[0], prompt[0]);
  return splitChat(isWholeChat ? messages : [...toMessages(prompt), ...messages]);
}

function readPreference(record: FieldReader): TextContent {
  const prompt = readPrompt(record) ?? '';
  const [better, worse] = ['chosen', 'rejected'].map((name) => readAnswer(record, name, prompt));
  if (better.answer === undefined || worse.answer === undefined)
    throw new Error('"chosen" and "rejected" must each have an answer');
  if (!isSameJson(better.prompt, worse.prompt)) throw new Error('"chosen" and "rejected" must answer the same prompt');
  return { ...better, rejected: worse.answer, ...(worse.answerDetails && { rejectedDetails: worse.answerDetails }) };
}

function readExchange(record: FieldReader): TextContent {
  if (record.has('chosen') && record.has('rejected')) return readPreference(record);
  const wordProblem = readWordProblem(record);
  if (wordProblem) return wordProblem;
  const prompt = readPrompt(record);
  if (prompt !== undefined) {
    const content = typeof prompt === 'string' ? { prompt } : splitChat(prompt);
    const answerField = record.find(...ANSWER_FIELDS);
    const isFinishedChat = record.find(...CHAT_FIELDS) && content.answer !== undefined;
    return answerField && !isFinishedChat ? readAnswer(record, answerField, prompt) : content;
  }
  if (record.find('text')) return { answer: record.readText('text') };
  const names = record.listNames().slice(0, 8).join(', ') || 'no fields';
  throw new Error(`a record needs "text", "prompt" and "answer", or "messages", and this one has ${names}`);
}

/** A system prompt or tools make any prompt a chat. */
function addChatContext(record: FieldReader, prompt: Prompt): Prompt {
  const messages = toMessages(prompt);
  const system = messages[0].role === 'system' ? undefined : record.readText('system', 'system_prompt');
  const tools = readTools(record);
  if (!system && !tools) return prompt;
  const [first, ...rest] = system ? [{ role: 'system', content: system }, ...messages] : messages;
  return [tools ? { ...first, tools } : first, ...rest];
}

/** Reads a record of any form. It throws a plain `Error`, to which the caller adds the place. */
export function readTextContent(record: FieldReader): TextContent {
  const content = readExchange(record);
  // No text can be compared with a call of a tool.
  const answerText = content.answerDetails?.tool_calls ? undefined : content.answer;
  return {
    ...content,
    ...(content.prompt !== undefined && { prompt: addChatContext(record, content.prompt) }),
    reference: record.readText('reference') ?? content.reference ?? answerText,
  };
}

/** Whether the record marks its answer as one to avoid, as data for KTO does. */
export function readUndesirableFlag(record: FieldReader, { prompt, answer, rejected }: TextContent): boolean {
  const name = ['label', 'kto_tag'].find((each) => typeof record.peek(each) === 'boolean');
  const isUnpaired = prompt !== undefined && answer !== undefined && rejected === undefined;
  return name !== undefined && isUnpaired && record.read(name) === false;
}
