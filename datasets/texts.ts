import * as z from 'zod';
import { inputError, messageOf } from '../shared/errors.js';
import { messageSchema, type Prompt } from '../shared/prompt.js';
import { isRecord } from '../shared/records.js';
import type { NamedBytes } from './file.js';
import { parseJson } from './formats/json.js';
import { encodingOf } from './formats/text.js';
import type { Labelled } from './rows.js';

export interface TextRecord {
  /** The file and line, for error messages. Never sent. */
  readonly where: string;
  /** Without one, `answer` is running text. */
  readonly prompt?: Prompt;
  /** What supervised training teaches. */
  readonly answer?: string;
  /** A worse answer, for a reward model to learn from. */
  readonly rejected?: string;
  /** What a verifier judges a response by. */
  readonly reference?: string;
}

/** Data for a language model. Its labels serve only to split it among simulated clients. */
export interface Texts extends Labelled {
  readonly kind: 'language';
  readonly records: readonly TextRecord[];
}

/** Sites that train a language model have nothing to agree on. */
export interface TextSchema {
  readonly kind: 'language';
}

export interface TextExamples {
  readonly size: number;
  readonly records: readonly TextRecord[];
  /** The kind of each record, if the job's `data.label` names a field for that. */
  readonly labels?: readonly string[];
}

type Fields = Readonly<Record<string, unknown>>;
type Content = Omit<TextRecord, 'where'>;

const chatSchema = z.array(messageSchema).min(1);

/** The first of these fields that the record has. */
function textAt(fields: Fields, ...names: string[]): string | undefined {
  const name = names.find((each) => (fields[each] ?? undefined) !== undefined);
  if (name === undefined) return undefined;
  if (typeof fields[name] !== 'string' && typeof fields[name] !== 'number') throw new Error(`"${name}" must be text`);
  return String(fields[name]);
}

/** `X=((32.0+42.0)-35.0)` or `( 76.0 - 25.0 )`, as a person would write it. */
function tidyEquation(equation: string): string {
  const bare = equation.replace(/^X=|\s|\.0\b/g, '');
  let depth = 0;
  const closesAt = [...bare].findIndex((sign) => {
    depth += Number(sign === '(') - Number(sign === ')');
    return depth === 0;
  });
  return bare.startsWith('(') && closesAt === bare.length - 1 ? bare.slice(1, -1) : bare;
}

function wordProblem(parts: (string | undefined)[], equation: unknown, given: unknown): Content {
  const solution = typeof given === 'string' && given.trim() ? Number(given) : given;
  if (!Number.isFinite(solution)) throw new Error('its solution must be a number');
  if (parts.includes(undefined)) throw new Error('its text is missing');
  const steps = typeof equation === 'string' ? `${tidyEquation(equation)} = ` : '';
  return { prompt: `${parts.join(' ').trim()}\n`, answer: `${steps}${solution}`, reference: String(solution) };
}

function chat(messages: unknown): Content {
  const { data } = chatSchema.safeParse(messages);
  if (!data) throw new Error('"messages" must be a list of { "role", "content" }, both text');
  const answered = data.length > 1 && data[data.length - 1].role === 'assistant';
  return answered ? { prompt: data.slice(0, -1), answer: data[data.length - 1].content } : { prompt: data };
}

/** Each of the two is read as the record's answer, or as the end of its chat. */
function preference({ chosen, rejected, ...rest }: Fields): Content {
  const unasked = textAt(rest, 'question', 'instruction') === undefined && { prompt: '' };
  const [better, worse] = [chosen, rejected].map((answer) =>
    Array.isArray(answer)
      ? chat([...(Array.isArray(rest.prompt) ? rest.prompt : []), ...answer])
      : contentOf({ ...unasked, ...rest, answer }),
  );
  if (better.answer === undefined || worse.answer === undefined)
    throw new Error('"chosen" and "rejected" must each have an answer');
  if (JSON.stringify(better.prompt) !== JSON.stringify(worse.prompt))
    throw new Error('"chosen" and "rejected" must answer the same prompt');
  return { ...better, rejected: worse.answer };
}

function contentOf(fields: Fields): Content {
  const text = (...names: string[]) => textAt(fields, ...names);
  if ('chosen' in fields && 'rejected' in fields) return preference(fields);
  if ('messages' in fields) return chat(fields.messages);
  if ('Body' in fields && 'Question' in fields)
    return wordProblem([text('Body'), text('Question')], fields.Equation, fields.Answer);
  if ('sQuestion' in fields)
    return wordProblem([text('sQuestion')], [fields.lEquations].flat()[0], [fields.lSolutions].flat()[0]);
  if (Array.isArray(fields.prompt))
    return chat([...fields.prompt, ...(Array.isArray(fields.completion) ? fields.completion : [])]);

  // A prompt is continued as it stands. A question or an instruction gets a line of its own.
  const asked = text('question', 'instruction');
  const prompt = text('prompt') ?? (asked && `${[asked, text('input')].filter(Boolean).join('\n')}\n`);
  if (prompt !== undefined) return { prompt, answer: text('answer', 'completion', 'response', 'output') };
  if (text('text') !== undefined) return { answer: text('text') };
  const keys =
    Object.keys(fields)
      .filter((key) => fields[key] !== null)
      .slice(0, 8)
      .join(', ') || 'no fields';
  throw new Error(`a record needs "text", "prompt" and "answer", or "messages", and this one has ${keys}`);
}

function decodeText({ name, bytes }: NamedBytes): string {
  try {
    return new TextDecoder(encodingOf(bytes), { fatal: true }).decode(bytes);
  } catch {
    throw inputError(`${name} is not text in UTF-8 or UTF-16. Save it as UTF-8.`);
  }
}

/** Each value of a JSON array or of JSON Lines, with its place. */
function valuesOf(file: NamedBytes): { where: string; value: unknown }[] {
  const text = decodeText(file);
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

type Splitting = { label?: string; groupBy?: string };

export function textRecordOf(value: unknown, where: string, { label, groupBy }: Splitting = {}) {
  try {
    if (!isRecord(value)) throw new Error('a record must be a JSON object');
    const field = (name?: string) => {
      if (name !== undefined && textAt(value, name) === undefined) throw new Error(`it has no field "${name}"`);
      return name === undefined ? '' : (textAt(value, name) as string);
    };
    const content = contentOf(value);
    const reference = textAt(value, 'reference') ?? content.reference ?? content.answer;
    return { record: { where, ...content, reference }, label: field(label), group: field(groupBy) };
  } catch (error) {
    throw inputError(`${where}: ${messageOf(error)}.`);
  }
}

/** Reads running text, prompts with answers, or chats; and GSM8K, SVAMP and MultiArith as they are published. */
export function readTexts(file: NamedBytes, options: Splitting = {}): Texts {
  const rows = valuesOf(file).map(({ where, value }) => textRecordOf(value, where, options));
  if (rows.length === 0) throw inputError(`${file.name} has no records.`);
  return {
    kind: 'language',
    source: file.name,
    records: rows.map((row) => row.record),
    labels: rows.map((row) => row.label),
    groups: options.groupBy === undefined ? undefined : rows.map((row) => row.group),
  };
}
