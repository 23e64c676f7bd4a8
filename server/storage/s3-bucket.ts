import { AwsClient } from 'aws4fetch';
import { inputError } from '../../shared/errors.js';
import { sha256Sync } from '../../shared/node/hash.js';
import { type BlobStore, SharedStorageUnavailableError } from './store-interfaces.js';

/** Each attempt may take this long, and as long again for each `BYTES_PER_TIMEOUT`. */
const TIMEOUT_MS = 30_000;
const BYTES_PER_TIMEOUT = 2 ** 25;

/** A prefix in a bucket of S3, or of anything that speaks its protocol. Only the environment gives credentials. */
export class S3Bucket {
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
    await this.#request(`/${this.#prefix}${key}`, bytes.length, {
      method: 'PUT',
      body: bytes as BodyInit,
      headers: { 'x-amz-content-sha256': digest },
    });
  }

  get(key: string, size: number): Promise<Uint8Array> {
    return this.#request(`/${this.#prefix}${key}`, size);
  }

  async delete(key: string): Promise<void> {
    await this.#request(`/${this.#prefix}${key}`, 0, { method: 'DELETE' });
  }

  /** Lists the objects whose keys begin with `keyPrefix`. */
  async list(keyPrefix: string): Promise<{ key: string; size: number; modifiedMs: number }[]> {
    const objects: string[] = [];
    const readXmlTag = (xml: string, name: string) => new RegExp(`<${name}>([^<]*)<`).exec(xml)?.[1] ?? '';
    let isTruncated = true;
    while (isTruncated) {
      const query = new URLSearchParams({
        'list-type': '2',
        prefix: this.#prefix + keyPrefix,
        ...(objects.length && { 'start-after': readXmlTag(objects[objects.length - 1], 'Key') }),
      });
      const page = new TextDecoder().decode(await this.#request(`?${query}`, 0));
      objects.push(...page.split('<Contents>').slice(1));
      isTruncated = readXmlTag(page, 'IsTruncated') === 'true';
    }
    return objects.map((xml) => ({
      key: readXmlTag(xml, 'Key').slice(this.#prefix.length),
      size: Number(readXmlTag(xml, 'Size')),
      modifiedMs: Date.parse(readXmlTag(xml, 'LastModified')),
    }));
  }

  async #request(path: string, size: number, request: RequestInit = {}): Promise<Uint8Array> {
    const signal = AbortSignal.timeout(TIMEOUT_MS * (1 + Math.ceil(size / BYTES_PER_TIMEOUT)));
    const { status, bytes } = await this.#client
      .fetch(this.#base + path, { ...request, signal, redirect: 'manual' })
      .then(async (response) => ({ status: response.status, bytes: new Uint8Array(await response.arrayBuffer()) }))
      .catch(() => Promise.reject(new SharedStorageUnavailableError(`${this.url} cannot be reached.`)));
    if (status < 300) return bytes;
    const errorCode = /<Code>(\w+)/.exec(new TextDecoder().decode(bytes))?.[1];
    const problem = `${this.url} answered with status ${status}${errorCode ? `, ${errorCode}` : ''}.`;
    throw status >= 500 || status === 429
      ? new SharedStorageUnavailableError(problem)
      : inputError(`${problem} Check the bucket, the region and the credentials.`);
  }
}

/**
 * The blobs in one `folder` of a bucket. A key ends in the `epoch` of the server that wrote it, and no server
 * deletes the blobs of a later epoch. Otherwise one that wakes from a freeze would delete its successor's state.
 */
export function createS3BlobStore(
  bucket: S3Bucket,
  folder: string,
  { epoch, keepMs = 0 }: { epoch: number; keepMs?: number },
): BlobStore {
  return {
    async put(bytes) {
      const digest = sha256Sync(bytes);
      await bucket.put(`${folder}/${digest}.${epoch}`, bytes, digest);
      return digest;
    },
    async get(digest) {
      const copies = await bucket.list(`${folder}/${digest}.`);
      for (const { key, size } of copies) {
        const bytes = await bucket.get(key, size);
        if (sha256Sync(bytes) === digest) return bytes;
      }
      throw inputError(
        `${folder}/${digest} in ${bucket.url} is ${copies.length ? 'damaged' : 'missing'}. Restore it from a backup.`,
      );
    },
    async keepOnly(digests) {
      for (const { key, modifiedMs } of await bucket.list(`${folder}/`)) {
        const [, digest, writerEpoch] = /\/([0-9a-f]{64})\.(\d+)$/.exec(key) ?? [];
        const isKeptForBackup = keepMs > 0 && Date.now() - modifiedMs < keepMs;
        if (Number(writerEpoch) <= epoch && !digests.includes(digest) && !isKeptForBackup) await bucket.delete(key);
      }
    },
  };
}
