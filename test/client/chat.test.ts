import { describe, expect, test } from 'vitest';
import { createEndpointChat } from '../../client/chat/endpoint.js';
import { openChat, parseChatOptions } from '../../client/chat/open-chat.js';
import { completePrompts } from '../../domains/language/completion.js';
import { resolveJob } from '../../jobs/resolve.js';
import { buildChatMessages } from '../../models/chat.js';
import { openLanguageModel } from '../../models/language/node/open.js';
import { packagePath } from '../../shared/node/files.js';
import { endpoint } from '../support/chat.js';
import { engineOf } from '../support/engines.js';

const messages = buildChatMessages('Be brief.', 'a secret');
const sampling = { maxTokens: 5, temperature: 0, seed: 1 };

describe('an endpoint', () => {
  async function ask(answer, options = {}) {
    const server = await endpoint(answer);
    const waits = [];
    const chat = createEndpointChat(
      parseChatOptions({ url: server.url, model: 'mock', ...options }, 'llm'),
      async (ms) => waits.push(ms),
    );
    return { ...server, waits, outcome: await chat.reply(messages, sampling).catch(({ message }) => message) };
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
