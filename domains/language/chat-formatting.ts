// Fits a chat to a model's template. Many templates pass over tools without a word, so Covey then writes them into the
// text of the messages, between the tags of Hermes' function-calling format.

import type { TextRecord } from '../../datasets/text-records.js';
import type { LanguageModel } from '../../models/language/model.js';
import type { Tokenizer } from '../../models/language/tokenizer.js';
import { memoize } from '../../shared/memoize.js';
import type { ChatMessage } from '../../shared/prompt-schema.js';

const MARKER = 'marker_0';
const QUESTION = { role: 'user', content: 'a' };
const ANSWER = { role: 'assistant', content: 'b' };
const MARKED_SCHEMA = { name: MARKER, description: 'c', parameters: { type: 'object', properties: {} } };

/** For each optional field of a message, a chat that has `MARKER` in that field alone. */
const PROBES = {
  tools: [{ ...QUESTION, tools: [{ type: 'function', function: MARKED_SCHEMA }] }, ANSWER],
  // Mistral's template insists on an id of nine characters.
  tool_calls: [
    QUESTION,
    { ...ANSWER, tool_calls: [{ id: 'call00000', type: 'function', function: { name: MARKER, arguments: {} } }] },
  ],
  reasoning_content: [QUESTION, { ...ANSWER, reasoning_content: MARKER }],
} satisfies Partial<Record<keyof ChatMessage, ChatMessage[]>>;

type TemplateField = keyof typeof PROBES;

/** The fields that a tokenizer's template leaves out of its text. With no template, that is all of them. */
const listIgnoredFields = memoize((tokenizer: Tokenizer) =>
  (Object.keys(PROBES) as TemplateField[]).filter((field) => {
    try {
      return !tokenizer.formatChat(PROBES[field], { addGenerationPrompt: false })?.includes(MARKER);
    } catch {
      return true;
    }
  }),
);

/** JSON as Python writes it, with a space after each comma and colon. Models have seen tool calls in that form. */
const toSpacedJson = (value: unknown) =>
  JSON.stringify(value).replace(/"(?:\\.|[^"\\])*"|[,:]/g, (match) => (match.length > 1 ? match : `${match} `));

const inTags = (tag: string, text: string) => `<${tag}>\n${text}\n</${tag}>`;
const joinLines = (...texts: string[]) => texts.filter(Boolean).join('\n');

function inlineTools([{ tools, ...first }, ...rest]: readonly ChatMessage[]): ChatMessage[] {
  const listing = inTags('tools', (tools ?? []).map(toSpacedJson).join('\n'));
  const content = first.role === 'system' ? joinLines(first.content, listing) : joinLines(listing, first.content);
  return [{ ...first, content }, ...rest];
}

/** Results become the user's turn, since a template that knows no tools may insist that two roles alternate. */
function inlineToolCalls(messages: readonly ChatMessage[]): ChatMessage[] {
  const inlined: ChatMessage[] = [];
  for (const [i, { tool_calls: calls = [], ...message }] of messages.entries()) {
    if (message.role === 'tool') {
      const earlierResults = messages[i - 1]?.role === 'tool' ? (inlined.pop() as ChatMessage).content : '';
      inlined.push({ role: 'user', content: joinLines(earlierResults, inTags('tool_response', message.content)) });
      continue;
    }
    const callTexts = calls.map((call) => inTags('tool_call', toSpacedJson(call.function)));
    inlined.push({ ...message, content: joinLines(message.content, ...callTexts) });
  }
  return inlined;
}

/** The same chat, with the tools and tool calls in its text where the template would drop them. */
export function fitChatToTemplate(tokenizer: Tokenizer, messages: ChatMessage[]): ChatMessage[] {
  const wouldDrop = (field: TemplateField) =>
    messages.some((message) => message[field]) && listIgnoredFields(tokenizer).includes(field);
  const withTools = wouldDrop('tools') ? inlineTools(messages) : messages;
  return wouldDrop('tool_calls') ? inlineToolCalls(withTools) : withTools;
}

const CONSEQUENCES: Record<TemplateField, string> = {
  tools: 'They are listed in the first message, between <tools> tags.',
  tool_calls: "They are written into the assistant's text, as JSON between <tool_call> tags.",
  reasoning_content: 'It is not used. To train on it, put it into "content".',
};

/** What these records have that the model's template has no place for. */
export function listTemplateWarnings({ name, tokenizer }: LanguageModel, records: readonly TextRecord[]): string[] {
  const isInData = (field: TemplateField) =>
    records.some(({ prompt, answerDetails }) =>
      [...(Array.isArray(prompt) ? prompt : []), answerDetails ?? {}].some((message) => field in message),
    );
  return (Object.keys(PROBES) as TemplateField[])
    .filter((field) => isInData(field) && listIgnoredFields(tokenizer).includes(field))
    .map((field) => `${name} has no chat template that writes "${field}". ${CONSEQUENCES[field]}`);
}
