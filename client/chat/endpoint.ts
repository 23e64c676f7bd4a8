import * as z from 'zod';
import type { ChatModel } from '../../models/chat.js';
import { CoveyError } from '../../shared/errors.js';
import { pause } from '../../shared/turns.js';
import type { Endpoint } from './options.js';

const FIRST_WAIT_MS = 250;
const LONGEST_WAIT_MS = 60_000;

const completion = z.object({ choices: z.array(z.object({ message: z.object({ content: z.string() }) })).min(1) });

/** `waitMs` is what the server asked for. A `final` problem would only come again. */
type Attempt = { text: string } | { problem: string; final?: boolean; waitMs?: number };

function waitIn({ headers }: Response): number | undefined {
  const given = headers.get('retry-after') ?? '';
  const waitMs = /^\d+$/.test(given) ? 1000 * Number(given) : Date.parse(given) - Date.now();
  return Number.isNaN(waitMs) ? undefined : Math.max(0, waitMs);
}

/** Any server that speaks OpenAI's chat completions. What it sends back may quote the text, so no error repeats it. */
export function endpointChat(
  { url, model, apiKey, timeoutSeconds, retries }: Endpoint,
  wait: (ms: number) => Promise<unknown> = pause,
): ChatModel {
  const address = new URL(url);
  address.pathname = address.pathname.replace(/\/*(chat\/completions)?$/, '/chat/completions');
  const headers = { 'content-type': 'application/json', ...(apiKey && { authorization: `Bearer ${apiKey}` }) };

  async function attempt(body: string): Promise<Attempt> {
    const signal = AbortSignal.timeout(Math.ceil(timeoutSeconds * 1000));
    try {
      // A redirect would take the text to a place that the site has not named.
      const response = await fetch(address, { method: 'POST', headers, body, signal, redirect: 'manual' });
      const { ok, status } = response;
      const text = await response.text();
      if (!ok)
        return {
          problem: `answered with status ${status}`,
          final: status !== 429 && status < 500,
          waitMs: waitIn(response),
        };
      return { text: completion.parse(JSON.parse(text)).choices[0].message.content };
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
        const outcome = await attempt(body);
        if ('text' in outcome) return outcome.text;
        if (outcome.final || failures === retries)
          throw new CoveyError(
            'failed',
            `The language model at ${address.origin} ${outcome.problem}${failures ? `, at the last of ${failures + 1} tries` : ''}.`,
          );
        await wait(Math.min(LONGEST_WAIT_MS, outcome.waitMs ?? FIRST_WAIT_MS * 2 ** failures));
      }
    },
  };
}
