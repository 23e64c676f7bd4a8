import { AwsClient } from 'aws4fetch';
import { inputError } from '../../shared/errors.js';
import { digestOf } from '../../shared/node/hash.js';
import { type BlobStore, Outage } from './storage.js';

/** Each attempt may take this long, and as long again for each `SLOWEST_BYTES`. */
const [PATIENCE_MS, SLOWEST_BYTES] = [30_000, 2 ** 25];

/** A prefix in a bucket of S3, or of anything that speaks its protocol. Only the environment gives credentials. */
export class Bucket {
  readonly #client: AwsClient;
  readonly #base: string;
  readonly #prefix: string;

  constructor(
    readonly url: string,
    env = process.env,
  ) {
    const [, bucket, prefix = ''] = /^s3:\/\/([\w.-]+)(?:\/([\w./-]*))?$/.exec(url) ?? [];
    if (!bucket)
      throw inputError('--blobs takes s3://BUCKET/PREFIX, in letters, digits, dots, dashes and underscores.');
    const {
      AWS_ACCESS_KEY_ID: accessKeyId,
      AWS_SECRET_ACCESS_KEY: secretAccessKey,
      AWS_REGION: region = 'us-east-1',
    } = env;
    if (!accessKeyId || !secretAccessKey)
      throw inputError('--blobs needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in the environment.');
    const endpoint = env.AWS_ENDPOINT_URL_S3 ?? env.AWS_ENDPOINT_URL ?? `https://s3.${region}.amazonaws.com`;
    if (!/^https?:\/\//.test(endpoint) || !URL.canParse(endpoint))
      throw inputError('AWS_ENDPOINT_URL must be an http or https URL.');
    this.#client = new AwsClient({
      accessKeyId,
      secretAccessKey,
      sessionToken: env.AWS_SESSION_TOKEN,
      region,
      service: 's3',
      retries: 4,
    });
    this.#base = `${endpoint.replace(/\/+$/, '')}/${bucket}`;
    this.#prefix = prefix.replace(/([^/])$/, '$1/');
  }

  async put(key: string, bytes: Uint8Array, digest: string): Promise<void> {
    // With the digest given, the service checks what arrives, and nothing is hashed twice.
    await this.#call(`/${this.#prefix}${key}`, bytes.length, {
      method: 'PUT',
      body: bytes as BodyInit,
      headers: { 'x-amz-content-sha256': digest },
    });
  }

  get(key: string, size: number): Promise<Uint8Array> {
    return this.#call(`/${this.#prefix}${key}`, size);
  }

  async delete(key: string): Promise<void> {
    await this.#call(`/${this.#prefix}${key}`, 0, { method: 'DELETE' });
  }

  /** The objects whose keys begin so. */
  async list(beginning: string): Promise<{ key: string; size: number; modifiedMs: number }[]> {
    const found: string[] = [];
    const tag = (xml: string, name: string) => new RegExp(`<${name}>([^<]*)<`).exec(xml)?.[1] ?? '';
    for (let more = true; more; ) {
      const query = new URLSearchParams({
        'list-type': '2',
        prefix: this.#prefix + beginning,
        ...(found.length && { 'start-after': tag(found[found.length - 1], 'Key') }),
      });
      const page = new TextDecoder().decode(await this.#call(`?${query}`, 0));
      found.push(...page.split('<Contents>').slice(1));
      more = tag(page, 'IsTruncated') === 'true';
    }
    return found.map((xml) => ({
      key: tag(xml, 'Key').slice(this.#prefix.length),
      size: Number(tag(xml, 'Size')),
      modifiedMs: Date.parse(tag(xml, 'LastModified')),
    }));
  }

  async #call(path: string, size: number, request: RequestInit = {}): Promise<Uint8Array> {
    const signal = AbortSignal.timeout(PATIENCE_MS * (1 + Math.ceil(size / SLOWEST_BYTES)));
    const { status, bytes } = await this.#client
      .fetch(this.#base + path, { ...request, signal, redirect: 'manual' })
      .then(async (response) => ({ status: response.status, bytes: new Uint8Array(await response.arrayBuffer()) }))
      .catch(() => Promise.reject(new Outage(`${this.url} cannot be reached.`)));
    if (status < 300) return bytes;
    const problem = `${this.url} answered with status ${status}${/<Code>(\w+)/.exec(new TextDecoder().decode(bytes))?.[1].replace(/^/, ', ') ?? ''}.`;
    throw status >= 500 || status === 429
      ? new Outage(problem)
      : inputError(`${problem} Check the bucket, the region and the credentials.`);
  }
}

/**
 * The blobs in one `folder` of a bucket. A key ends in the `epoch` of the server that wrote it, and no server deletes a later
 * one's. Otherwise one that wakes from a freeze would tidy away its successor's state.
 */
export function bucketBlobs(
  bucket: Bucket,
  folder: string,
  { epoch, keepMs = 0 }: { epoch: number; keepMs?: number },
): BlobStore {
  return {
    async put(bytes) {
      const digest = digestOf(bytes);
      await bucket.put(`${folder}/${digest}.${epoch}`, bytes, digest);
      return digest;
    },
    async get(digest) {
      const copies = await bucket.list(`${folder}/${digest}.`);
      for (const { key, size } of copies) {
        const bytes = await bucket.get(key, size);
        if (digestOf(bytes) === digest) return bytes;
      }
      throw inputError(
        `${folder}/${digest} in ${bucket.url} is ${copies.length ? 'damaged' : 'missing'}. Restore it from a backup.`,
      );
    },
    async keepOnly(digests) {
      for (const { key, modifiedMs } of await bucket.list(`${folder}/`)) {
        const [, digest, writer] = /\/([0-9a-f]{64})\.(\d+)$/.exec(key) ?? [];
        if (Number(writer) <= epoch && !digests.includes(digest) && !(keepMs && Date.now() - modifiedMs < keepMs))
          await bucket.delete(key);
      }
    },
  };
}
