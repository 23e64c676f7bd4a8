// A stand-in for S3 and STS that gives scripted answers. test/services/ has the tests against a real store.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { S3Bucket } from '../../server/storage/s3-bucket.js';
import { openS3Client } from '../../server/storage/s3-client.js';
import { SharedStorageUnavailableError } from '../../server/storage/store-interfaces.js';
import { sha256Sync } from '../../shared/node/hash.js';
import { scratch } from '../support/files.js';
import { startHttpProxy } from '../support/http-proxy.mjs';

const stubEnv = (variables) => {
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
};
const NO_KEYS = { AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined };

/** The SDK keeps what it has read from a path, so each test gets a new one. */
const useConfig = (text: string) => vi.stubEnv('AWS_CONFIG_FILE', join(scratch({ config: text }), 'config'));

beforeEach(() => {
  for (const name of Object.keys(process.env)) if (/^AWS_|_PROXY$/i.test(name)) vi.stubEnv(name, undefined);
  useConfig('');
  stubEnv({
    AWS_ACCESS_KEY_ID: 'from-environment',
    AWS_SECRET_ACCESS_KEY: 'only-for-tests',
    AWS_SHARED_CREDENTIALS_FILE: join(scratch(), 'none'),
    AWS_EC2_METADATA_DISABLED: 'true',
  });
});
afterEach(() => vi.unstubAllEnvs());

/** Gives the answers in turn, and then the last one again and again. */
async function startStandIn(...answers) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const { method, url, headers } = request;
    requests.push({ method, url, headers, body: await buffer(request) });
    answers[Math.min(requests.length, answers.length) - 1](response);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  const { port } = server.address();
  vi.stubEnv('AWS_ENDPOINT_URL', `http://127.0.0.1:${port}`);
  return { requests, port, bucket: new S3Bucket('s3://models/covey') };
}

const ok =
  (body = '') =>
  (response) =>
    response.end(body);
const failure = (status, code) => (response) => response.writeHead(status).end(`<Error><Code>${code}</Code></Error>`);
const reset = (response) => response.socket.resetAndDestroy();
const close = (response) => response.socket.destroy();
const breakOff = (response) => response.writeHead(200, { 'content-length': 100 }).write('part', () => close(response));

function page(keys, { token = '', isTruncated = Boolean(token) } = {}) {
  const contents = keys.map(
    (key) =>
      `<Contents><Key>covey/${key}</Key><Size>1</Size><LastModified>1970-01-01T00:00:01Z</LastModified></Contents>`,
  );
  const next = token && `<NextContinuationToken>${token}</NextContinuationToken>`;
  return ok(
    `<ListBucketResult><IsTruncated>${isTruncated}</IsTruncated>${next}${contents.join('')}</ListBucketResult>`,
  );
}

describe('a listing', () => {
  test('follows continuation tokens, past an empty page too', async () => {
    const { bucket, requests } = await startStandIn(
      page(['a'], { token: '1+/=' }),
      page([], { token: '2' }),
      page(['b']),
    );
    expect(await bucket.list('')).toEqual(['a', 'b'].map((key) => ({ key, size: 1, modifiedMs: 1000 })));
    const tokens = requests.map(({ url }) => new URLSearchParams(url.split('?')[1]).get('continuation-token'));
    expect(tokens).toEqual([null, '1+/=', '2']);
  });

  test.each([
    ['no token', page([], { isTruncated: true })],
    ['the same token for ever', page([], { token: 'again' })],
  ])('that is truncated with %s is an outage, and not an endless loop', async (_, answer) => {
    const { bucket } = await startStandIn(answer);
    await expect(bucket.list('')).rejects.toBeInstanceOf(SharedStorageUnavailableError);
  });
});

describe.each([
  ['a connection reset', reset],
  ['a connection that closes', close],
  ['a response that breaks off', breakOff],
  ['400 RequestTimeout', failure(400, 'RequestTimeout')],
  ['503 SlowDown', failure(503, 'SlowDown')],
])('%s', (_, fault) => {
  test('is retried', async () => {
    const { bucket, requests } = await startStandIn(fault, ok(), fault, ok('blob'));
    const bytes = Buffer.alloc(3_000_000, 'blob');
    await bucket.put('key', bytes, sha256Sync(bytes));
    expect(requests[1].body.equals(bytes)).toBe(true);
    expect(requests[1].headers['x-amz-content-sha256']).toBe(sha256Sync(bytes));
    expect(Buffer.from(await bucket.get('key', 4)).toString()).toBe('blob');
  });

  test('that lasts is an outage', async () => {
    vi.stubEnv('AWS_MAX_ATTEMPTS', '2');
    const { bucket, requests } = await startStandIn(fault);
    await expect(bucket.get('key', 4)).rejects.toBeInstanceOf(SharedStorageUnavailableError);
    expect(requests).toHaveLength(2);
  });
});

test("a refusal is the user's to mend, and is not retried", async () => {
  const { bucket, requests } = await startStandIn(failure(403, 'AccessDenied'));
  await expect(bucket.list('')).rejects.toMatchObject({
    code: 'input',
    message: expect.stringContaining('status 403, AccessDenied'),
  });
  expect(requests).toHaveLength(1);
});

describe('credentials', () => {
  const PROFILE = '[profile site]\nregion = eu-west-1\naws_access_key_id = from-profile\naws_secret_access_key = x\n';
  const signerOf = ({ headers }) => /Credential=([^/]+)\/\d+\/([^/]+)/.exec(headers.authorization).slice(1);

  test.each([
    [{}, ['from-environment', 'us-east-1']],
    [{ AWS_REGION: 'ap-south-1' }, ['from-environment', 'ap-south-1']],
    [{ AWS_PROFILE: 'site' }, ['from-environment', 'eu-west-1']],
    [{ AWS_PROFILE: 'site', ...NO_KEYS }, ['from-profile', 'eu-west-1']],
  ])('with %j are %j', async (variables, signer) => {
    useConfig(PROFILE);
    stubEnv(variables);
    const { bucket, requests } = await startStandIn(page([]));
    await bucket.list('');
    expect(signerOf(requests[0])).toEqual(signer);
  });

  test("come from STS for a profile's role", async () => {
    useConfig(`${PROFILE}[default]\nrole_arn = arn:aws:iam::123456789012:role/covey\nsource_profile = site\n`);
    stubEnv(NO_KEYS);
    const assumed = `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>from-role</AccessKeyId>
      <SecretAccessKey>x</SecretAccessKey><SessionToken>session</SessionToken></Credentials></AssumeRoleResult></AssumeRoleResponse>`;
    const { bucket, requests } = await startStandIn(ok(assumed), page([]));
    await bucket.list('');
    expect(String(requests[0].body)).toContain('Action=AssumeRole');
    expect(signerOf(requests[1])).toEqual(['from-role', 'us-east-1']);
    expect(requests[1].headers['x-amz-security-token']).toBe('session');
  });

  test('that are nowhere to be found are an error that says where to put them', async () => {
    stubEnv(NO_KEYS);
    const { bucket } = await startStandIn(page([]));
    await expect(bucket.list('')).rejects.toMatchObject({
      code: 'input',
      message: expect.stringContaining('AWS_PROFILE'),
    });
  });
});

describe('through a proxy', () => {
  /** The proxy knows only the stand-in's names, and refuses every other. */
  async function startBehindProxy(credentials = 'site:secret') {
    const standIn = await startStandIn(ok('blob'));
    const seen = [];
    const proxy = await startHttpProxy({
      credentials: 'site:secret',
      hosts: { 'store.test': '127.0.0.1', 'models.store.test': '127.0.0.1' },
      onRequest: (line) => seen.push(line),
    });
    onTestFinished(() => proxy.close());
    const proxyUrl = `http://${credentials}@${proxy.address}`;
    stubEnv({
      HTTP_PROXY: proxyUrl,
      HTTPS_PROXY: proxyUrl,
      AWS_ENDPOINT_URL: `http://store.test:${standIn.port}`,
      AWS_MAX_ATTEMPTS: '1',
    });
    return { ...standIn, seen };
  }

  test.each([
    [undefined, /^GET http:\/\/store.test:\d+\/models\/covey\/key\b.* allowed$/],
    ['virtual', /^GET http:\/\/models.store.test:\d+\/covey\/key\b.* allowed$/],
  ])('another store is reached with the addressing style %s', async (style, line) => {
    const { bucket, seen } = await startBehindProxy();
    vi.stubEnv('AWS_S3_ADDRESSING_STYLE', style);
    expect(await bucket.get('key', 4)).toHaveLength(4);
    expect(seen).toEqual([expect.stringMatching(line)]);
  });

  test("an https endpoint is reached by CONNECT, and the proxy's refusal is an outage that names it", async () => {
    const { bucket, seen } = await startBehindProxy();
    vi.stubEnv('AWS_ENDPOINT_URL', 'https://unknown.test');
    await expect(bucket.get('key', 4)).rejects.toThrow(/cannot be reached: the proxy .*HTTPS_PROXY.*status 403/);
    expect(seen).toEqual(['CONNECT unknown.test:443 403']);
  });

  test("a wrong password is the user's to mend", async () => {
    const { bucket } = await startBehindProxy('site:wrong');
    await expect(bucket.get('key', 4)).rejects.toMatchObject({
      code: 'input',
      message: expect.stringContaining('407'),
    });
  });
});

test("AWS's own buckets have virtual-host addresses", async () => {
  vi.stubEnv('AWS_REGION', 'eu-west-1');
  const { client, sdk } = await openS3Client();
  // With this handler, nothing is sent.
  client.config.requestHandler = { handle: ({ hostname, path }) => Promise.reject(new Error(hostname + path)) };
  await expect(client.send(new sdk.GetObjectCommand({ Bucket: 'models', Key: 'key' }))).rejects.toThrow(
    'models.s3.eu-west-1.amazonaws.com/key',
  );
});
