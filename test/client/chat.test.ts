import { describe, expect, test } from 'vitest';
import { createEndpointChat } from '../../client/chat/endpoint.js';
import { openChat, parseChatOptions } from '../../client/chat/open-chat.js';
import { openLocalModels } from '../../client/node/local-models.js';
import { completePrompts } from '../../domains/language/completion.js';
import { resolveJob } from '../../jobs/resolve.js';
import { buildChatMessages } from '../../models/chat.js';
import { openLanguageModel } from '../../models/language/node/open.js';
import { packagePath } from '../../shared/node/files.js';
import { endpoint } from '../support/chat.js';
import { engineOf } from '../support/engines.js';
import { httpProxy, stubProxyVariables } from '../support/proxy.js';

const messages = buildChatMessages('Be brief.', 'a secret');
const sampling = { maxTokens: 5, temperature: 0, seed: 1 };

describe('an endpoint', () => {
  async function ask(answer, options = {}) {
    const server = await endpoint(answer);
    const waits = [];
    const warnings = [];
    const chat = createEndpointChat(parseChatOptions({ url: server.url, model: 'mock', ...options }, 'llm'), {
      wait: async (ms) => waits.push(ms),
      warn: (message) => warnings.push(message),
    });
    return {
      ...server,
      chat,
      waits,
      warnings,
      outcome: await chat.reply(messages, sampling).catch(({ message }) => message),
    };
  }
  const failing = (status, headers) => (_, response) => void response.writeHead(status, headers).end('a secret');

  test("is asked in OpenAI's terms, with the site's key", async () => {
    const { outcome, requests } = await ask(() => 'Hello', { apiKey: 'key' });
    expect(outcome).toBe('Hello');
    expect(requests).toMatchObject([
      {
        url: '/v1/chat/completions',
        headers: { authorization: 'Bearer key' },
        body: { model: 'mock', messages, max_tokens: 5 },
      },
    ]);
  });

  test('is tried again after 429 and 5xx, as late as it asks, and otherwise ever later', async () => {
    const turns = [failing(429, { 'retry-after': '7' }), failing(503), failing(500), () => 'At last'];
    const { outcome, waits } = await ask((body, response, turn) => turns[turn - 1](body, response));
    expect(outcome).toBe('At last');
    expect(waits).toEqual([7000, 500, 1000]);
  });

  test.each([
    ['status 401', failing(401), 1],
    ['status 307', failing(307, { location: '/elsewhere' }), 1],
    ['status 502, at the last of 2 tries', failing(502), 2],
    ['no chat completion', failing(200), 2],
    ['no chat completion', (_, response) => void response.end('{"choices": [{"message": {"content": null}}]}'), 2],
    ['could not be reached', (_, response) => void response.destroy(), 2],
  ])('that fails says "%s", and quotes nothing', async (problem, answer, tries) => {
    const { outcome, requests } = await ask(answer, { retries: 1 });
    expect(outcome).toContain(problem);
    expect(outcome).not.toContain('secret');
    expect(requests).toHaveLength(tries);
  });

  const once = (first) => (body, response, turn) => (turn === 1 ? first(body, response) : 'At last');
  const sending = (status, value) => (_, response) => void response.writeHead(status).end(JSON.stringify(value));
  const completing = (message, reason) => sending(200, { choices: [{ message, finish_reason: reason }] });

  test.each([
    [408, {}, 250],
    [409, {}, 250],
    [400, { 'x-should-retry': 'true' }, 250],
    [429, { 'retry-after': '1.5' }, 1500],
    [429, { 'retry-after': '90' }, 90_000],
    [429, { 'retry-after': '2', 'retry-after-ms': '1250' }, 1250],
    [429, { 'retry-after': '-1' }, 250],
    [503, { 'retry-after': 'Wed, 21 Oct 2015 07:28:00 GMT' }, 0],
  ])('that answers %d with %j is tried again after %d ms', async (status, headers, waitMs) => {
    const { outcome, waits } = await ask(once(failing(status, headers)));
    expect(outcome).toBe('At last');
    expect(waits).toEqual([waitMs]);
  });

  test("that refuses max_tokens and a temperature, as OpenAI's reasoning models do, is then asked without them", async () => {
    const refuse = (message) => sending(400, { error: { message, type: 'invalid_request_error' } });
    const answer = (body, response) => {
      if ('max_tokens' in body)
        return refuse("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")(body, response);
      if ('temperature' in body) return refuse("Unsupported value: 'temperature' does not support 0.")(body, response);
      return 'Hello';
    };
    const { chat, outcome, requests, warnings } = await ask(answer, { retries: 0, reasoningTokens: 100 });
    expect(outcome).toBe('Hello');
    expect(requests[2].body).toEqual({ model: 'mock', messages, max_completion_tokens: 105, seed: 1 });
    expect(warnings).toEqual([expect.stringContaining('does not take a temperature')]);
    await chat.reply(messages, sampling);
    expect(requests).toHaveLength(4);
  });

  test.each([
    ['<think>Hm.</think>\n\nYes', 'stop', 'Yes'],
    ['Hm.\n</think>\nYes', 'stop', 'Yes'],
    ['<think>Hm.</think>Yes, and', 'length', 'Yes, and'],
    ['Write <think> and </think>.', 'stop', 'Write <think> and </think>.'],
    [[{ type: 'thinking' }, { type: 'text', text: 'Yes' }], 'stop', 'Yes'],
  ])('that sends %j and ends with "%s" has answered %j', async (content, reason, answer) => {
    expect((await ask(completing({ content }, reason))).outcome).toBe(answer);
  });

  test.each([
    ['Raise reasoningTokens', completing({ content: '<think>a secret, so' }, 'length')],
    ['Raise reasoningTokens', completing({ content: '<think>a secret</think>\n' }, 'length')],
    ['Raise reasoningTokens', completing({ content: null, reasoning_content: 'a secret' }, 'length')],
    ['content filter', completing({ content: 'a secret, and' }, 'content_filter')],
    ['refused to answer', completing({ content: null, refusal: 'not a secret' }, 'stop')],
    ['quota is used up', sending(429, { error: { code: 'insufficient_quota' } })],
    ["too long for the model's context", sending(400, { error: { code: 'context_length_exceeded' } })],
    ['again in 60 minutes', failing(429, { 'retry-after': '3600' })],
    ['status 500', failing(500, { 'x-should-retry': 'false' })],
  ])('that a retry cannot help says "%s" at once', async (problem, answer) => {
    const { outcome, requests } = await ask(answer);
    expect(outcome).toContain(problem);
    expect(outcome).not.toContain('secret');
    expect(requests).toHaveLength(1);
  });

  test('is reached through a proxy, unless it is on loopback', async () => {
    const { url } = await endpoint(() => 'Hello');
    const remoteUrl = url.replace('127.0.0.1', 'covey.test');
    const proxy = await httpProxy();
    const reply = async (url) => {
      const llm = parseChatOptions({ url, model: 'mock', remote: true, retries: 0 }, 'llm');
      return (await openLocalModels(undefined, { llm })).chat.reply(messages, sampling);
    };
    stubProxyVariables({ HTTP_PROXY: proxy.url });
    expect(await reply(url)).toBe('Hello');
    expect(await reply(remoteUrl)).toBe('Hello');
    expect(proxy.requests).toEqual([`POST ${remoteUrl}/chat/completions allowed`]);
    stubProxyVariables({ HTTP_PROXY: proxy.origin });
    await expect(reply(remoteUrl)).rejects.toThrow(`the proxy ${proxy.origin} (HTTP_PROXY) wants credentials`);
  });

  test('that stalls in mid-reply is given up', async () => {
    const { outcome } = await ask((_, response) => void response.write('{'), { timeoutSeconds: 0.05, retries: 1 });
    expect(outcome).toContain('did not answer within 0.05 s, at the last of 2 tries');
  });

  test.each([
    [{ url: 'https://llm.example/v1' }, 'set remote: true'],
    [{ url: 'http://127.0.0.1.example/v1' }, 'set remote: true'],
    [{ url: 'http://me:secret@localhost/v1' }, 'give a password as apiKey'],
    [{ url: 'file:///v1' }, 'llm.url'],
    [{ url: 'http://localhost', apiKey: 'a\nsecret' }, 'printable ASCII'],
  ])('%j is refused before any request', (options, problem) => {
    expect(() => parseChatOptions({ model: 'm', ...options }, 'llm')).toThrow(problem);
  });

  test.each([{ llm: {} }, { method: { name: 'pre-route', llm: {} } }, { method: 'intent-anony', model: { llm: {} } }])(
    'cannot be named by the job %j',
    async (job) => {
      await expect(resolveJob(job)).rejects.toThrow('llm');
    },
  );
});

test('a local model replies as covey predict does, and weighs its own choice highest', async () => {
  const folder = packagePath('test', 'fixtures', 'language', 'llama');
  const engine = await engineOf('cpu');
  const chat = await openChat(folder, async () => engine, openLanguageModel);
  const model = await openLanguageModel(folder);
  const short = [{ role: 'user', content: 'a' }];
  const complete = async (maxTokens) =>
    (await completePrompts(engine, { model }, [{ prompt: short }], { ...sampling, maxTokens }))[0].text;
  expect(await chat.reply(short, sampling)).toBe(await complete(sampling.maxTokens));
  const [own, ...others] = await chat.weigh(short, '', [await complete(1), 'q', 'z']);
  expect(own).toBeGreaterThan(Math.max(...others));
});
