import { Template } from '@huggingface/jinja';
import { getErrorMessage, inputError } from '../../shared/errors.js';
import type { ChatMessage } from '../../shared/prompt-schema.js';
import { listSpecialTokens, type TokenizerSettings } from './special-tokens.js';

/** Whether what the template writes depends on the day. */
export const usesDate = ({ chat_template }: TokenizerSettings) =>
  JSON.stringify(chat_template ?? '').includes('strftime_now');

/** Python's `strftime`, for the start of a day that is given as YYYY-MM-DD. */
function formatDate(date: string, format: string): string {
  const [year, month, day] = date.split('-');
  const spell = (part: Intl.DateTimeFormatOptions) =>
    new Date(date).toLocaleDateString('en-US', { ...part, timeZone: 'UTC' });
  const fields: Record<string, string> = {
    Y: year,
    y: year.slice(2),
    m: month,
    d: day,
    b: spell({ month: 'short' }),
    B: spell({ month: 'long' }),
    a: spell({ weekday: 'short' }),
    A: spell({ weekday: 'long' }),
    H: '00',
    M: '00',
    S: '00',
    '%': '%',
  };
  return format.replace(/%(-?)(.)/g, (directive, unpadded, letter) => {
    if (!(letter in fields)) throw new Error(`strftime_now has no ${directive}`);
    return unpadded ? fields[letter].replace(/^0/, '') : fields[letter];
  });
}

/** The library takes no value for one of its own functions, but a template may set one. It drops the line break. */
const FIXED_DATE_PRELUDE = '{% set strftime_now = format_fixed_date %}\n';

/** Python's `strip`, `lstrip` or `rstrip`, with the characters to remove. */
function stripCharacters(method: string, text: string, characters: string): string {
  const letters = [...text];
  const isKept = (letter: string) => !characters.includes(letter);
  if (!letters.some(isKept)) return '';
  const start = method === 'rstrip' ? 0 : letters.findIndex(isKept);
  const end = method === 'lstrip' ? letters.length : letters.findLastIndex(isKept) + 1;
  return letters.slice(start, end).join('');
}

/**
 * @huggingface/jinja 0.5 ignores the argument of `strip`, so that Qwen3's `content.lstrip('\n')` would take an answer's indentation
 * too. This turns such calls in a template's syntax tree into calls of `stripCharacters`.
 */
function redirectStripCalls(node: unknown): void {
  if (typeof node !== 'object' || node === null) return;
  for (const child of node instanceof Map ? node.values() : Object.values(node)) redirectStripCalls(child);
  const { type, callee, args } = node as {
    type?: string;
    callee?: { object?: unknown; property?: { value?: unknown } };
    args: unknown[];
  };
  const method = String(callee?.property?.value);
  if (type !== 'CallExpression' || !/^[lr]?strip$/.test(method) || args.length !== 1) return;
  Object.assign(node, {
    callee: { type: 'Identifier', value: 'strip_characters' },
    args: [{ type: 'StringLiteral', value: method }, callee?.object, ...args],
  });
}

export type ChatFormatter = (messages: readonly ChatMessage[], addGenerationPrompt: boolean) => string;

/** Renders chats as transformers does, if the settings have a template. With a `date`, that is always today. */
export function parseChatTemplate(settings: TokenizerSettings, date?: string): ChatFormatter | undefined {
  const { chat_template: sources } = settings;
  const parse = (name: string) => {
    const source = Array.isArray(sources) ? sources.find((each) => each.name === name)?.template : sources;
    if (typeof source !== 'string') return undefined;
    try {
      const template = new Template((date ? FIXED_DATE_PRELUDE : '') + source);
      redirectStripCalls(template.parsed);
      return template;
    } catch (error) {
      throw inputError(`The tokenizer cannot be read: ${getErrorMessage(error)}`);
    }
  };
  const template = parse('default');
  if (!template) return undefined;
  const variables = {
    bos_token: '',
    eos_token: '',
    ...listSpecialTokens(settings),
    strip_characters: stripCharacters,
    ...(date && { format_fixed_date: (format: string) => formatDate(date, format) }),
  };
  let toolTemplate: Template | undefined;
  return ([{ tools, ...first }, ...rest], addGenerationPrompt) => {
    try {
      if (tools) toolTemplate ??= parse('tool_use') ?? template;
      return ((tools && toolTemplate) || template).render({
        ...variables,
        messages: [first, ...rest],
        tools: tools ?? null,
        documents: null,
        add_generation_prompt: addGenerationPrompt,
      });
    } catch (error) {
      throw inputError(`the model's chat template refuses it (${getErrorMessage(error)})`);
    }
  };
}
