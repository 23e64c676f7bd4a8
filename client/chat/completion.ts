import * as z from 'zod';
import { stripThinking } from '../../models/chat.js';

/** The answer, or else what to say of the endpoint. A `final` problem is not worth a retry. */
export type ChatOutcome = { text: string } | { problem: string; advice?: string; final?: boolean; waitMs?: number };

const contentParts = z
  .array(z.object({ type: z.string(), text: z.string().optional() }))
  .transform((parts) => parts.map(({ type, text = '' }) => (type === 'text' ? text : '')).join(''));

const completionSchema = z.object({
  choices: z
    .array(
      z.object({
        finish_reason: z.string().nullish(),
        message: z.object({ content: z.union([z.string(), contentParts]).nullish(), refusal: z.string().nullish() }),
      }),
    )
    .min(1),
});

const MALFORMED = { problem: 'sent something that is no chat completion' };

function tryParseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Takes the answer out of a successful response's body. */
export function parseCompletion(body: string): ChatOutcome {
  const choice = completionSchema.safeParse(tryParseJson(body)).data?.choices[0];
  if (!choice) return MALFORMED;
  const { content, refusal } = choice.message;
  if (choice.finish_reason === 'content_filter')
    return { problem: 'withheld its answer, because of its content filter', final: true };
  if (refusal) return { problem: 'refused to answer', final: true };
  const text = stripThinking(content ?? '');
  // A server that keeps the thinking apart, or hides it, sends an empty content.
  if (choice.finish_reason === 'length' && !text?.trim())
    return { problem: 'used up its tokens before it began to answer', advice: 'Raise reasoningTokens.', final: true };
  if (text === undefined) return { problem: 'stopped in the middle of its thinking' };
  return typeof content === 'string' ? { text } : MALFORMED;
}
