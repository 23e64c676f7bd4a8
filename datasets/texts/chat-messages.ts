// Reads the messages of OpenAI's, transformers' and ShareGPT's chats into the one form that chat templates take.

import { isRecord, pickBy } from '../../shared/objects.js';
import type { ChatMessage, ToolCall } from '../../shared/prompt-schema.js';
import type { FieldReader } from './field-reader.js';

/** ShareGPT's speakers, those that LLaMA-Factory adds for tools, and OpenAI's other names for a role. */
const ROLE_BY_SPEAKER: ReadonlyMap<string, string> = new Map([
  ...['human', 'user'].map((speaker) => [speaker, 'user'] as const),
  ...['gpt', 'chatgpt', 'bing', 'bard', 'model', 'assistant', 'function_call'].map(
    (speaker) => [speaker, 'assistant'] as const,
  ),
  ...['observation', 'function', 'tool'].map((speaker) => [speaker, 'tool'] as const),
  ...['system', 'developer'].map((speaker) => [speaker, 'system'] as const),
]);

/** The roles that chat templates know. Many leave out a message with any other. */
export const ROLES = [...new Set(ROLE_BY_SPEAKER.values())];

const TEXT_PART_TYPES = ['text', 'input_text', 'output_text'];

/** Columns of a table cannot hold JSON of varying shape, so data sets often store it as text. */
function parseEmbeddedJson(value: unknown, what: string): unknown {
  if (typeof value !== 'string') return value;
  try {
    return value.trim() ? JSON.parse(value) : undefined;
  } catch {
    throw new Error(`${what} must be JSON`);
  }
}

function readContentPart(part: unknown): string {
  if (typeof part === 'string') return part;
  const { type = 'text', text } = isRecord(part) ? part : { text: undefined };
  if (!TEXT_PART_TYPES.includes(String(type)))
    throw new Error(`a message has a part of the type "${type}", and a language model reads only text`);
  if (typeof text !== 'string') throw new Error('a text part of a message must have "text"');
  return text;
}

function readContent(message: FieldReader): string | undefined {
  const names = ['content', 'value'];
  const content = message.read(...names);
  return Array.isArray(content) ? content.map(readContentPart).join('') : message.readText(...names);
}

/** OpenAI gives the arguments as JSON text, and chat templates expect an object. */
function parseToolCall(call: unknown): ToolCall {
  const { id, function: target = call } = isRecord(call) ? call : { id: undefined };
  if (!isRecord(target) || typeof target.name !== 'string') throw new Error('a tool call must name its function');
  const args = parseEmbeddedJson(target.arguments, `the arguments of the tool call "${target.name}"`) ?? {};
  if (!isRecord(args)) throw new Error(`the arguments of the tool call "${target.name}" must be a JSON object`);
  return { ...(typeof id === 'string' && { id }), type: 'function', function: { name: target.name, arguments: args } };
}

function parseToolCalls(value: unknown): ToolCall[] | undefined {
  const calls = [parseEmbeddedJson(value, 'a tool call') ?? []].flat();
  return calls.length > 0 ? calls.map(parseToolCall) : undefined;
}

function readRole(message: FieldReader): string | undefined {
  const written = message.readText('role');
  if (written !== undefined) return ROLE_BY_SPEAKER.get(written.toLowerCase()) ?? written;
  const speaker = message.readText('from');
  if (speaker === undefined) return undefined;
  const role = ROLE_BY_SPEAKER.get(speaker.toLowerCase());
  if (!role) throw new Error(`a message is from "${speaker}". Write "human", "gpt" or "system"`);
  return role;
}

function readMessage(message: FieldReader): ChatMessage | undefined {
  const role = readRole(message);
  const isShareGptCall = message.peek('from') === 'function_call';
  const toolCalls = parseToolCalls(
    isShareGptCall ? message.read('value') : message.read('tool_calls', 'function_call'),
  );
  const content = (isShareGptCall ? undefined : readContent(message)) ?? (toolCalls && '');
  if (role === undefined || content === undefined) return undefined;
  const weight = message.read('weight') ?? 1;
  if (weight !== 0 && weight !== 1) throw new Error('the "weight" of a message must be 0 or 1');
  const optionalFields = {
    tool_calls: toolCalls,
    reasoning_content: message.readText('reasoning_content') || undefined,
    name: message.readText('name'),
    tool_call_id: message.readText('tool_call_id'),
    weight: weight === 0 ? 0 : undefined,
  };
  return { role, content, ...pickBy(optionalFields, (value) => value !== undefined) };
}

/** The field `name` as a list of messages. It may also be a single message. */
export function readMessages(record: FieldReader, name: string): ChatMessage[] {
  const invalidError = () => new Error(`"${name}" must be a list of { "role", "content" } or of { "from", "value" }`);
  const items = [record.read(name)].flat();
  if (items.length === 0) throw invalidError();
  return items.map((item) => {
    const fields = record.open(`${name}[]`, item);
    const message = fields && readMessage(fields);
    if (!message) throw invalidError();
    return message;
  });
}

/** The record's tools, each as `{ type: 'function', function: SCHEMA }`. */
export function readTools(record: FieldReader): ChatMessage['tools'] {
  const tools = parseEmbeddedJson(record.read('tools', 'functions'), '"tools"') ?? [];
  if (!Array.isArray(tools) || !tools.every(isRecord)) throw new Error('"tools" must be a list of JSON schemas');
  if (tools.length === 0) return undefined;
  return tools.map((tool) => ('function' in tool ? tool : { type: 'function', function: tool }));
}
