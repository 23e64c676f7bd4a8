import * as z from 'zod';
import { getErrorMessage, inputError } from '../shared/errors.js';
import { isRecord } from '../shared/objects.js';
import { chatMessageSchema, type Prompt } from '../shared/prompt-schema.js';
import type { DataFile } from './data-file.js';
import { parseJson } from './formats/json.js';
import { readAllText } from './formats/text-stream.js';
import type { LabelledRows } from './rows-interface.js';

export interface TextRecord {
  /** The file and line, for error messages. Never sent. */
  readonly where: string;
  /** Without one, `answer` is running text. */
  readonly prompt?: Prompt;
  /** The target of supervised training. */
  readonly answer?: string;
  /** A worse answer, for a reward model to learn from. */
  readonly rejected?: string;
  /** What a verifier judges a response by. */
  readonly reference?: string;
}

/** Data for a language model. Its labels serve only to split it among simulated clients. */
export interface TextRows extends LabelledRows {
  readonly kind: 'language';
  readonly records: readonly TextRecord[];
}

/** Clients that train a language model have no schema to agree on. */
export interface TextSchema {
  readonly kind: 'language';
}

export interface TextExamples {
  readonly size: number;
  readonly records: readonly TextRecord[];
  /** The kind of each record, if the job's `data.label` names a field for that. */
  readonly labels?: readonly string[];
}

type JsonFields = Readonly<Record<string, unknown>>;
type TextContent = Omit<TextRecord, 'where'>;

const chatSchema = z.array(chatMessageSchema).min(1);

/** The first of these fields that the record has. */
function readTextField(fields: JsonFields, ...names: string[]): string | undefined {
  const name = names.find((each) => (fields[each] ?? undefined) !== undefined);
  if (name === undefined) return undefined;
  if (typeof fields[name] !== 'string' && typeof fields[name] !== 'number') throw new Error(`"${name}" must be text`);
  return String(fields[name]);
}

/** `X=((32.0+42.0)-35.0)` or `( 76.0 - 25.0 )`, as a person would write it. */
function normalizeEquation(equation: string): string {
  const bare = equation.replace(/^X=|\s|\.0\b/g, '');
  let depth = 0;
  const closesAt = [...bare].findIndex((char) => {
    depth += Number(char === '(') - Number(char === ')');
    return depth === 0;
  });
  return bare.startsWith('(') && closesAt === bare.length - 1 ? bare.slice(1, -1) : bare;
}

function parseWordProblem(parts: (string | undefined)[], equation: unknown, rawSolution: unknown): TextContent {
  const solution = typeof rawSolution === 'string' && rawSolution.trim() ? Number(rawSolution) : rawSolution;
  if (!Number.isFinite(solution)) throw new Error('its solution must be a number');
  if (parts.includes(undefined)) throw new Error('its text is missing');
  const steps = typeof equation === 'string' ? `${normalizeEquation(equation)} = ` : '';
  return { prompt: `${parts.join(' ').trim()}\n`, answer: `${steps}${solution}`, reference: String(solution) };
}

function parseChat(messages: unknown): TextContent {
  const { data } = chatSchema.safeParse(messages);
  if (!data) throw new Error('"messages" must be a list of { "role", "content" }, both text');
  const endsWithAnswer = data.length > 1 && data[data.length - 1].role === 'assistant';
  return endsWithAnswer ? { prompt: data.slice(0, -1), answer: data[data.length - 1].content } : { prompt: data };
}

/** Reads `chosen` and `rejected`, each as the record's answer or as the end of its chat. */
function parsePreferencePair({ chosen, rejected, ...rest }: JsonFields): TextContent {
  const emptyPrompt = readTextField(rest, 'question', 'instruction') === undefined && { prompt: '' };
  const [better, worse] = [chosen, rejected].map((answer) =>
    Array.isArray(answer)
      ? parseChat([...(Array.isArray(rest.prompt) ? rest.prompt : []), ...answer])
      : parseContent({ ...emptyPrompt, ...rest, answer }),
  );
  if (better.answer === undefined || worse.answer === undefined)
    throw new Error('"chosen" and "rejected" must each have an answer');
  if (JSON.stringify(better.prompt) !== JSON.stringify(worse.prompt))
    throw new Error('"chosen" and "rejected" must answer the same prompt');
  return { ...better, rejected: worse.answer };
}

function parseContent(fields: JsonFields): TextContent {
  const text = (...names: string[]) => readTextField(fields, ...names);
  if ('chosen' in fields && 'rejected' in fields) return parsePreferencePair(fields);
  if ('messages' in fields) return parseChat(fields.messages);
  if ('Body' in fields && 'Question' in fields)
    return parseWordProblem([text('Body'), text('Question')], fields.Equation, fields.Answer);
  if ('sQuestion' in fields)
    return parseWordProblem([text('sQuestion')], [fields.lEquations].flat()[0], [fields.lSolutions].flat()[0]);
  if (Array.isArray(fields.prompt))
    return parseChat([...fields.prompt, ...(Array.isArray(fields.completion) ? fields.completion : [])]);

  // A prompt is continued as it stands. A question or an instruction gets a line of its own.
  const question = text('question', 'instruction');
  const prompt = text('prompt') ?? (question && `${[question, text('input')].filter(Boolean).join('\n')}\n`);
  if (prompt !== undefined) return { prompt, answer: text('answer', 'completion', 'response', 'output') };
  if (text('text') !== undefined) return { answer: text('text') };
  const keys =
    Object.keys(fields)
      .filter((key) => fields[key] !== null)
      .slice(0, 8)
      .join(', ') || 'no fields';
  throw new Error(`a record needs "text", "prompt" and "answer", or "messages", and this one has ${keys}`);
}

interface NamedText {
  readonly name: string;
  readonly text: string;
}

/** Each value of a JSON array or of JSON Lines, with its place. */
function parseJsonValues(file: NamedText): { where: string; value: unknown }[] {
  const { text } = file;
  if (/^\s*\[/.test(text))
    return (parseJson(text, file.name) as unknown[]).map((value, i) => ({
      where: `${file.name}, record ${i + 1}`,
      value,
    }));
  return text.split(/\r\n?|\n/).flatMap((line, i) => {
    const where = `${file.name}, line ${i + 1}`;
    return line.trim() ? [{ where, value: parseJson(line, where) }] : [];
  });
}

type PartitionFields = { label?: string; groupBy?: string };

export function parseTextRecord(value: unknown, where: string, { label, groupBy }: PartitionFields = {}) {
  try {
    if (!isRecord(value)) throw new Error('a record must be a JSON object');
    const requireField = (name?: string) => {
      if (name !== undefined && readTextField(value, name) === undefined) throw new Error(`it has no field "${name}"`);
      return name === undefined ? '' : (readTextField(value, name) as string);
    };
    const content = parseContent(value);
    const reference = readTextField(value, 'reference') ?? content.reference ?? content.answer;
    return { record: { where, ...content, reference }, label: requireField(label), group: requireField(groupBy) };
  } catch (error) {
    throw inputError(`${where}: ${getErrorMessage(error)}.`);
  }
}

/** Reads running text, prompts with answers, or chats; and GSM8K, SVAMP and MultiArith as they are published. */
export function parseTexts(file: NamedText, options: PartitionFields = {}): TextRows {
  const rows = parseJsonValues(file).map(({ where, value }) => parseTextRecord(value, where, options));
  if (rows.length === 0) throw inputError(`${file.name} has no records.`);
  return {
    kind: 'language',
    source: file.name,
    records: rows.map((row) => row.record),
    labels: rows.map((row) => row.label),
    groups: options.groupBy === undefined ? undefined : rows.map((row) => row.group),
  };
}

export const readTexts = async (file: DataFile, options?: PartitionFields): Promise<TextRows> =>
  parseTexts({ name: file.name, text: await readAllText(file) }, options);
