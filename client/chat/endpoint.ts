import type { ChatModel, ChatSampling } from '../../models/chat.js';
import { sleep } from '../../shared/async/abort.js';
import { CoveyError } from '../../shared/errors.js';
import type { ChatMessage } from '../../shared/prompt-schema.js';
import { type ChatOutcome, parseCompletion } from './completion.js';
import type { ChatEndpoint } from './endpoint-settings.js';
import { isRetryable, parseRetryAfterMs } from './retry-rules.js';

const INITIAL_BACKOFF_MS = 250;
const MAX_BACKOFF_MS = 60_000;
/** An endpoint that asks for a longer wait is given up. */
const MAX_RETRY_AFTER_MS = 600_000;

export interface ChatPlatform {
  /** In Node, one that follows the proxy variables. A `CoveyError` from it says why there is no connection. */
  fetch?(
    url: URL,
    options: { method: string; headers: Record<string, string>; body: string; signal: AbortSignal; redirect: 'manual' },
  ): Promise<Response>;
  wait?(ms: number): Promise<unknown>;
  warn?(message: string): void;
}

/** Parameters that some models refuse. Reasoning models of OpenAI's take neither of the first two. */
const REFUSABLE_PARAMETERS = ['max_tokens', 'temperature', 'seed'] as const;
type RefusableParameter = (typeof REFUSABLE_PARAMETERS)[number];

/** Which of the parameters that were sent an error's body calls unsupported. */
function findRefusedParameter(status: number, body: string, request: object): RefusableParameter | undefined {
  if (![400, 422].includes(status) || !/unsupported|not supported|does not support/i.test(body)) return undefined;
  return REFUSABLE_PARAMETERS.find((name) => name in request && new RegExp(`\\b${name}\\b`).test(body));
}

function describeFailure(response: Response, body: string): ChatOutcome {
  const { status } = response;
  const problem = `answered with status ${status}`;
  if (status === 429 && body.includes('insufficient_quota'))
    return { problem, advice: "The account's quota is used up.", final: true };
  if (isRetryable(response)) {
    const waitMs = parseRetryAfterMs(response);
    if (waitMs === undefined || waitMs <= MAX_RETRY_AFTER_MS) return { problem, waitMs };
    return { problem, advice: `It asks to be tried again in ${Math.ceil(waitMs / 60_000)} minutes.`, final: true };
  }
  if (status === 401 || status === 403) return { problem, advice: 'Check apiKey.', final: true };
  if (status === 404) return { problem, advice: 'Check url and model.', final: true };
  const isTooLong = /context[_ ](length|size)/.test(body);
  return { problem, advice: isTooLong ? "The text is too long for the model's context." : undefined, final: true };
}

/**
 * A chat model behind any server that speaks OpenAI's chat completions. A response may quote the private text, so no
 * error message includes its body.
 */
export function createEndpointChat(
  { url, model, apiKey, timeoutSeconds, retries, reasoningTokens }: ChatEndpoint,
  { fetch = globalThis.fetch, wait = sleep, warn = console.warn }: ChatPlatform = {},
): ChatModel {
  const address = new URL(url);
  address.pathname = address.pathname.replace(/\/*(chat\/completions\/?)?$/, '/chat/completions');
  const subject = `The language model at ${address.origin}`;
  const headers = { 'content-type': 'application/json', ...(apiKey && { authorization: `Bearer ${apiKey}` }) };
  const refused = new Set<RefusableParameter>();

  /** `max_tokens` comes first, because a server that does not know the newer name may ignore it, and set no limit. */
  const buildRequest = (messages: readonly ChatMessage[], { maxTokens, temperature, seed }: ChatSampling) => ({
    model,
    messages,
    [refused.has('max_tokens') ? 'max_completion_tokens' : 'max_tokens']: maxTokens + reasoningTokens,
    ...(!refused.has('temperature') && { temperature }),
    ...(!refused.has('seed') && { seed }),
  });

  async function tryRequest(messages: readonly ChatMessage[], sampling: ChatSampling): Promise<ChatOutcome> {
    const request = buildRequest(messages, sampling);
    const signal = AbortSignal.timeout(Math.ceil(timeoutSeconds * 1000));
    let response: Response;
    let body: string;
    try {
      // A redirect would send the private text to an address that the site has not approved.
      const redirect = 'manual';
      response = await fetch(address, { method: 'POST', headers, body: JSON.stringify(request), signal, redirect });
      body = await response.text();
    } catch (error) {
      if (signal.aborted) return { problem: `did not answer within ${timeoutSeconds} s` };
      if (!(error instanceof CoveyError)) return { problem: 'could not be reached' };
      if (error.code === 'input') throw error;
      return { problem: `could not be reached: ${error.message}` };
    }
    if (response.ok) return parseCompletion(body);
    const parameter = findRefusedParameter(response.status, body, request);
    if (!parameter) return describeFailure(response, body);
    if (parameter !== 'max_tokens' && !refused.has(parameter))
      warn(`${subject} does not take a ${parameter}, so it uses its own.`);
    refused.add(parameter);
    return tryRequest(messages, sampling);
  }

  return {
    async reply(messages, sampling) {
      for (let failures = 0; ; failures++) {
        const outcome = await tryRequest(messages, sampling);
        if ('text' in outcome) return outcome.text;
        const { problem, advice, final, waitMs } = outcome;
        if (final || failures === retries) {
          const tries = failures ? `, at the last of ${failures + 1} tries` : '';
          throw new CoveyError('failed', `${subject} ${problem}${tries}.${advice ? ` ${advice}` : ''}`);
        }
        await wait(waitMs ?? Math.min(MAX_BACKOFF_MS, INITIAL_BACKOFF_MS * 2 ** failures));
      }
    },
  };
}
