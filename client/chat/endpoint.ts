import * as z from 'zod';
import type { ChatModel } from '../../models/chat.js';
import { sleep } from '../../shared/async/abort.js';
import { CoveyError } from '../../shared/errors.js';
import type { ChatEndpoint } from './endpoint-settings.js';

const INITIAL_BACKOFF_MS = 250;
const MAX_BACKOFF_MS = 60_000;

const completionSchema = z.object({
  choices: z.array(z.object({ message: z.object({ content: z.string() }) })).min(1),
});

/** `waitMs` comes from the Retry-After header. A `final` problem is not worth a retry. */
type ChatAttempt = { text: string } | { problem: string; final?: boolean; waitMs?: number };

function parseRetryAfterMs({ headers }: Response): number | undefined {
  const header = headers.get('retry-after') ?? '';
  const waitMs = /^\d+$/.test(header) ? 1000 * Number(header) : Date.parse(header) - Date.now();
  return Number.isNaN(waitMs) ? undefined : Math.max(0, waitMs);
}

/**
 * A chat model behind any server that speaks OpenAI's chat completions. A response may quote the private text, so no
 * error message includes its body.
 */
export function createEndpointChat(
  { url, model, apiKey, timeoutSeconds, retries }: ChatEndpoint,
  wait: (ms: number) => Promise<unknown> = sleep,
): ChatModel {
  const address = new URL(url);
  address.pathname = address.pathname.replace(/\/*(chat\/completions)?$/, '/chat/completions');
  const headers = { 'content-type': 'application/json', ...(apiKey && { authorization: `Bearer ${apiKey}` }) };

  async function tryRequest(body: string): Promise<ChatAttempt> {
    const signal = AbortSignal.timeout(Math.ceil(timeoutSeconds * 1000));
    try {
      // A redirect would send the private text to an address that the site has not approved.
      const response = await fetch(address, { method: 'POST', headers, body, signal, redirect: 'manual' });
      const { ok, status } = response;
      const text = await response.text();
      if (!ok)
        return {
          problem: `answered with status ${status}`,
          final: status !== 429 && status < 500,
          waitMs: parseRetryAfterMs(response),
        };
      return { text: completionSchema.parse(JSON.parse(text)).choices[0].message.content };
    } catch (error) {
      if (signal.aborted) return { problem: `did not answer within ${timeoutSeconds} s` };
      return {
        problem: error instanceof TypeError ? 'could not be reached' : 'sent something that is no chat completion',
      };
    }
  }

  return {
    async reply(messages, { maxTokens, temperature, seed }) {
      const body = JSON.stringify({ model, messages, max_tokens: maxTokens, temperature, seed });
      for (let failures = 0; ; failures++) {
        const result = await tryRequest(body);
        if ('text' in result) return result.text;
        if (result.final || failures === retries)
          throw new CoveyError(
            'failed',
            `The language model at ${address.origin} ${result.problem}${failures ? `, at the last of ${failures + 1} tries` : ''}.`,
          );
        await wait(Math.min(MAX_BACKOFF_MS, result.waitMs ?? INITIAL_BACKOFF_MS * 2 ** failures));
      }
    },
  };
}
