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

const CHAT_FIELDS = ['messages', 'conversations', 'conversation'];
const PROMPT_FIELDS = ['prompt', 'question', 'instruction', 'input'];
const ANSWER_FIELDS = ['answer', 'completion', 'response', 'output'];
const PAIR_FIELDS = ['chosen', 'rejected'];
const OPENAI_PAIR_FIELDS = ['preferred_output', 'non_preferred_output'];

const holdsMessages = (value: unknown) => Array.isArray(value) || isRecord(value);

export const toMessages = (prompt: Prompt): ChatMessage[] =>
  typeof prompt === 'string' ? [{ role: 'user', content: prompt }] : prompt;

/** Whether supervised training learns the message at this position of a chat. */
const isTrainedTurn = ({ role, weight }: ChatMessage, position: number) =>
  role === 'assistant' && weight !== 0 && position > 0;

/** An assistant's message as the answer to those before it. */
function toAnsweredPrompt(messages: readonly ChatMessage[], position: number): TextContent {
  const { content, tool_calls, reasoning_content } = messages[position];
  const details = pickBy({ tool_calls, reasoning_content }, Boolean);
  return {
    prompt: messages.slice(0, position),
    answer: content,
    ...(Object.keys(details).length > 0 && { answerDetails: details }),
  };
}

/** Whether supervised training has anything to learn from a record. */
export const hasTrainedTurn = ({ prompt = '', answer }: TextContent) =>
  answer !== undefined || toMessages(prompt).some(isTrainedTurn);

/** The assistant's turns in a record's prompt, and then the record itself, unless those are the only answers that it has. */
export function listTrainedTurns(content: TextContent): TextContent[] {
  const messages = toMessages(content.prompt ?? '');
  const earlier = messages.flatMap((message, i) => (isTrainedTurn(message, i) ? toAnsweredPrompt(messages, i) : []));
  return content.answer === undefined && earlier.length > 0 ? earlier : [...earlier, content];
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
  if (record.find('prompt', 'question', 'instruction') === 'prompt') return record.readText('prompt');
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

function readPreference(record: FieldReader, prompt: Prompt, names: readonly string[]): TextContent {
  const both = names.map((name) => `"${name}"`).join(' and ');
  const [better, worse] = names.map((name) => readAnswer(record, name, prompt));
  if (better.answer === undefined || worse.answer === undefined) throw new Error(`${both} must each have an answer`);
  if (!isSameJson(better.prompt, worse.prompt)) throw new Error(`${both} must answer the same prompt`);
  return { ...better, rejected: worse.answer, ...(worse.answerDetails && { rejectedDetails: worse.answerDetails }) };
}

/** OpenAI's form, whose `input` holds the messages and any tools. */
function readOpenAiPreference(record: FieldReader): TextContent {
  const input = record.open('input', record.read('input'));
  if (!input) throw new Error('"input" must be an object with "messages"');
  return readPreference(record, addChatContext(input, readMessages(input, 'messages')), OPENAI_PAIR_FIELDS);
}

function readExchange(record: FieldReader): TextContent {
  // In a set that mixes forms, a record that is no pair has both fields as nulls.
  if (PAIR_FIELDS.every((name) => record.has(name)) && record.find(...PAIR_FIELDS))
    return readPreference(record, readPrompt(record) ?? '', PAIR_FIELDS);
  if (record.find(...OPENAI_PAIR_FIELDS)) return readOpenAiPreference(record);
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

/** Whether a record is for a language model, and not a row of a table that happens to have such a column. */
export function isLanguageRecord(record: FieldReader): boolean {
  const hasList = (...names: string[]) => names.some((name) => Array.isArray(record.peek(name)));
  const hasText = (...names: string[]) => names.some((name) => typeof record.peek(name) === 'string');
  // A label of true or false beside an answer is KTO's. Any other is there to be predicted.
  if (record.find('class', 'target') || !['undefined', 'boolean'].includes(typeof record.peek('label'))) return false;
  if (
    hasList(...CHAT_FIELDS, ...OPENAI_PAIR_FIELDS) ||
    hasText('sQuestion') ||
    (hasText('Body') && hasText('Question'))
  )
    return true;
  if (record.find('rejected')) return hasText('chosen') || hasList('chosen');
  if (hasText(...PROMPT_FIELDS) || hasList('prompt')) return record.find(...ANSWER_FIELDS) !== undefined;
  return hasText('text') && record.listNames().length === 1;
}
