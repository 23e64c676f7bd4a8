import { once } from 'node:events';
import { cpSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { basename, join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { sha256Sync } from '../../shared/node/hash.js';
import { scratch } from '../support/files.js';
import { copyFixtures, editJson, fixture, pretrained, saveRandomAdapter } from '../support/language.js';
import { httpProxy, stubProxyVariables } from '../support/proxy.js';

const weightsOf = async (from) => (await pretrained(from)).checkpoint.manifest.weights;

/**
 * A stand-in for the Hub, on loopback. Like the real one, it sends the weights from another address. `intercept` says
 * whether it has answered a request itself.
 */
async function hub(send = (response, bytes) => response.end(bytes), intercept = (_request, _response) => false) {
  const requests = [];
  const listen = async (handler) => {
    const server = createServer(handler).listen(0, '127.0.0.1');
    onTestFinished(() => server.close().closeAllConnections());
    await once(server, 'listening');
    return `http://127.0.0.1:${server.address().port}`;
  };
  const weights = readFileSync(join(fixture('gpt2'), 'model.safetensors'));
  const store = await listen(({ headers: { range, authorization } }, response) => {
    requests.push({ range, authorization });
    const rest = weights.subarray(Number(/\d+/.exec(range) ?? 0));
    send(response.writeHead(range ? 206 : 200), rest, requests.length);
  });
  const address = await listen((request, response) => {
    if (intercept(request, response)) return;
    const { url, headers } = request;
    const path = join(fixture('gpt2'), basename(url));
    if (headers.authorization !== 'Bearer secret' || url.includes('private')) return response.writeHead(401).end();
    if (!existsSync(path)) return response.writeHead(404).end();
    const linked = { location: store, 'x-linked-size': weights.length, 'x-linked-etag': `"${sha256Sync(weights)}"` };
    if (url.endsWith('.safetensors')) return response.writeHead(302, linked).end();
    if (!url.startsWith('/moved')) return response.writeHead(307, { location: `/moved${url}` }).end();
    response.writeHead(200, { 'content-length': readFileSync(path).length }).end(readFileSync(path));
  });
  for (const [name, value] of Object.entries({ HF_ENDPOINT: address, HF_HUB_OFFLINE: '0', HF_TOKEN: 'secret' }))
    vi.stubEnv(name, value);
  onTestFinished(() => vi.unstubAllEnvs());
  return requests;
}

describe('from the Hub', () => {
  test('a checkpoint is the same as from its folder, is then cached, and the token goes to the Hub alone', async () => {
    const requests = await hub();
    expect(await weightsOf('owner/once')).toEqual(await weightsOf(fixture('gpt2')));
    vi.stubEnv('HF_HUB_OFFLINE', '1');
    await weightsOf('owner/once');
    expect(requests).toEqual([{ range: undefined, authorization: undefined }]);
    await expect(weightsOf('owner/other')).rejects.toThrow('HF_HUB_OFFLINE is set');
  });

  test('a download goes through a proxy, and each host of a redirect takes its own route', async () => {
    const requests = await hub();
    const proxy = await httpProxy();
    vi.stubEnv('HF_ENDPOINT', process.env.HF_ENDPOINT.replace('127.0.0.1', 'covey.test'));
    stubProxyVariables({ HTTP_PROXY: proxy.origin });
    await expect(weightsOf('owner/far')).rejects.toThrow(`the proxy ${proxy.origin} (HTTP_PROXY) wants credentials`);

    stubProxyVariables({ HTTP_PROXY: proxy.url });
    expect(await weightsOf('owner/far')).toEqual(await weightsOf(fixture('gpt2')));
    expect(proxy.requests).toContain(`GET ${process.env.HF_ENDPOINT}/owner/far/resolve/main/model.safetensors allowed`);
    // The file store is on loopback.
    expect(proxy.requests.filter((line) => !line.includes('covey.test'))).toEqual([]);
    expect(requests).toEqual([{ range: undefined, authorization: undefined }]);
  });

  test('a download that is cut goes on from where it stopped', async () => {
    const requests = await hub((response, bytes, turn) => response.end(turn > 1 ? bytes : bytes.subarray(0, 1000)));
    await expect(weightsOf('owner/cut')).rejects.toThrow('Repeat the command to go on');
    expect(await weightsOf('owner/cut')).toEqual(await weightsOf(fixture('gpt2')));
    expect(requests[1].range).toBe('bytes=1000-');
  });

  test('damaged weights and a model that is not given are errors', async () => {
    await hub((response, bytes) => response.end(Buffer.from(bytes).reverse()));
    await expect(weightsOf('owner/damaged')).rejects.toThrow('did not match its digest');
    await expect(weightsOf('owner/private')).rejects.toThrow('Check the name, or set HF_TOKEN');
  });

  test('the token may be in the file that `hf auth login` writes', async () => {
    await hub();
    vi.stubEnv('HF_TOKEN', '');
    vi.stubEnv('HF_HOME', scratch({ token: 'secret\n' }));
    expect(await weightsOf('owner/login')).toEqual(await weightsOf(fixture('gpt2')));
    vi.stubEnv('HF_HUB_DISABLE_IMPLICIT_TOKEN', '1');
    await expect(weightsOf('owner/anonymous')).rejects.toThrow('hf auth login');
  });

  test('a busy Hub is asked again, but not for ever', async () => {
    const refusals = [
      [429, { ratelimit: '"resolvers";r=0;t=0' }],
      [503, { 'retry-after': '0' }],
    ];
    await hub(undefined, ({ method, url }, response) => {
      if (url.includes('overloaded')) return response.writeHead(429, { 'retry-after': '0' }).end();
      return method === 'GET' && refusals.length > 0 && response.writeHead(...refusals.shift()).end();
    });
    expect(await weightsOf('owner/busy')).toEqual(await weightsOf(fixture('gpt2')));
    expect(refusals).toEqual([]);
    await expect(weightsOf('owner/overloaded')).rejects.toThrow('status 429');
  });

  const COMMIT = 'c'.repeat(40);

  /** Gives Hugging Face's own cache a model, as the branch `main`. */
  function fillHubCache(name) {
    const folder = `models--${name.replace('/', '--')}`;
    const cache = scratch({ [`${folder}/refs/main`]: COMMIT });
    cpSync(fixture('gpt2'), join(cache, folder, 'snapshots', COMMIT), { recursive: true });
    vi.stubEnv('HF_HUB_CACHE', cache);
  }

  test("Hugging Face's own cache serves offline, and when the Hub does not answer", async () => {
    await hub(undefined, (request) => request.destroy());
    fillHubCache('owner/unreachable');
    expect(await weightsOf('owner/unreachable')).toEqual(await weightsOf(fixture('gpt2')));

    vi.stubEnv('HF_HUB_OFFLINE', '1');
    fillHubCache('owner/offline');
    expect(await weightsOf('owner/offline')).toEqual(await weightsOf(fixture('gpt2')));
    expect(await weightsOf(`owner/offline@${COMMIT}`)).toEqual(await weightsOf(fixture('gpt2')));
    await expect(weightsOf('owner/offline@other')).rejects.toThrow('HF_HUB_OFFLINE is set');
  });

  test('all files are of the commit that the first was of, and what that cache has is not downloaded', async () => {
    const urls = [];
    const downloads = await hub(undefined, ({ url }, response) => {
      urls.push(url);
      response.setHeader('x-repo-commit', COMMIT);
    });
    fillHubCache('owner/pinned');
    expect(await weightsOf('owner/pinned')).toEqual(await weightsOf(fixture('gpt2')));
    expect(urls.at(-1)).toBe(`/owner/pinned/resolve/${COMMIT}/model.safetensors`);
    expect(downloads).toEqual([]);
  });

  test("an adapter names its base's revision in PEFT's way, and one from PEFT gets that revision", async () => {
    const urls = [];
    await hub(undefined, ({ url }) => void urls.push(url));
    const saved = await saveRandomAdapter(await pretrained('owner/tagged@v1'));
    const config = JSON.parse(readFileSync(join(saved, 'adapter_config.json'), 'utf8'));
    expect(config).toMatchObject({ base_model_name_or_path: 'owner/tagged', revision: 'v1' });

    const fromPeft = copyFixtures('gpt2-lora');
    await pretrained(
      editJson(fromPeft, 'adapter_config.json', { base_model_name_or_path: 'owner/tagged', revision: 'v2' }),
    );
    expect(urls).toContain('/owner/tagged/resolve/v2/model.safetensors');
  });
});

const editing = (change) => (folder) => editJson(folder, 'config.json', change);

test.each([
  ['another architecture', editing({ model_type: 'mamba' }), 'mamba'],
  ['a switch that changes the function', editing({ activation_function: 'relu' }), 'activation_function'],
  ['weights of another size', editing({ n_embd: 32 }), 'do not fit its settings'],
  ['no tokenizer', (folder) => rmSync(join(folder, 'tokenizer.json')), 'has no tokenizer.json'],
  ['no safetensors', (folder) => rmSync(join(folder, 'model.safetensors')), 'Covey reads safetensors only'],
  [
    'a pointer in place of the weights',
    (folder) => writeFileSync(join(folder, 'model.safetensors'), 'version 1\noid sha256:0\n'),
    'not valid safetensors',
  ],
])('a folder with %s is refused as bad input', async (_, spoil, message) => {
  const folder = copyFixtures('gpt2');
  spoil(folder);
  await expect(pretrained(folder)).rejects.toMatchObject({ code: 'input', message: expect.stringContaining(message) });
});
