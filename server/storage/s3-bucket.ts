import type { S3Client, S3ServiceException } from '@aws-sdk/client-s3';
import { CoveyError, getErrorMessage, inputError } from '../../shared/errors.js';
import { getErrorCode } from '../../shared/node/files.js';
import { sha256Sync } from '../../shared/node/hash.js';
import { ProxyError } from '../../shared/node/proxy.js';
import { openS3Client, type S3Sdk, TIMEOUT_MS } from './s3-client.js';
import { type BlobStore, SharedStorageUnavailableError } from './store-interfaces.js';

/** An attempt may take `TIMEOUT_MS`, and as long again for each this many bytes. */
const BYTES_PER_TIMEOUT = 2 ** 25;
const timeoutFor = (size: number) => ({ requestTimeout: TIMEOUT_MS * (1 + Math.ceil(size / BYTES_PER_TIMEOUT)) });

/** Errors with a status of 4xx that waiting may mend. */
const TRANSIENT_STATUSES = [408, 429];
const TRANSIENT_CODES = /^(RequestTimeout|IncompleteBody|OperationAborted|SlowDown|Throttl)/;

/** A prefix in a bucket of S3, or of anything that speaks its protocol. */
export class S3Bucket {
  readonly #bucket: string;
  readonly #prefix: string;
  #opened: ReturnType<typeof openS3Client> | undefined;
  #hasAnswered = false;

  constructor(readonly url: string) {
    const [, bucket, prefix = ''] = /^s3:\/\/([\w.-]+)(?:\/([\w./-]*))?$/.exec(url) ?? [];
    if (!bucket)
      throw inputError('--blobs takes s3://BUCKET/PREFIX, in letters, digits, dots, dashes and underscores.');
    this.#bucket = bucket;
    this.#prefix = prefix.replace(/([^/])$/, '$1/');
  }

  async put(key: string, bytes: Uint8Array, digest: string): Promise<void> {
    await this.#call((client, { PutObjectCommand }) => {
      const command = new PutObjectCommand({ ...this.#locate(key), Body: bytes });
      // With the digest given, the service checks what arrives, and nothing is hashed twice.
      command.middlewareStack.add(
        (next) => (args) => {
          (args.request as { headers: Record<string, string> }).headers['x-amz-content-sha256'] = digest;
          return next(args);
        },
        { step: 'build' },
      );
      return client.send(command, timeoutFor(bytes.length));
    });
  }

  get(key: string, size: number): Promise<Uint8Array> {
    return this.#call(async (client, { GetObjectCommand }) => {
      const { Body } = await client.send(new GetObjectCommand(this.#locate(key)), timeoutFor(size));
      return (await Body?.transformToByteArray()) ?? new Uint8Array();
    });
  }

  async delete(key: string): Promise<void> {
    await this.#call((client, { DeleteObjectCommand }) => client.send(new DeleteObjectCommand(this.#locate(key))));
  }

  /** Lists the objects whose keys begin with `keyPrefix`. */
  list(keyPrefix: string): Promise<{ key: string; size: number; modifiedMs: number }[]> {
    return this.#call(async (client, { paginateListObjectsV2 }) => {
      const query = { Bucket: this.#bucket, Prefix: this.#prefix + keyPrefix };
      const pages = [];
      for await (const page of paginateListObjectsV2({ client, stopOnSameToken: true }, query)) pages.push(page);
      // Part of a listing would make a blob seem lost.
      if (pages.at(-1)?.IsTruncated)
        throw new SharedStorageUnavailableError(`${this.url} cut a listing short, and gave no next page.`);
      return pages
        .flatMap(({ Contents = [] }) => Contents)
        .map(({ Key = '', Size = 0, LastModified }) => ({
          key: Key.slice(this.#prefix.length),
          size: Size,
          modifiedMs: Number(LastModified),
        }));
    });
  }

  #locate(key: string) {
    return { Bucket: this.#bucket, Key: this.#prefix + key };
  }

  async #call<T>(work: (client: S3Client, sdk: S3Sdk) => Promise<T>): Promise<T> {
    this.#opened ??= openS3Client();
    const { client, sdk } = await this.#opened;
    try {
      const result = await work(client, sdk);
      this.#hasAnswered = true;
      return result;
    } catch (error) {
      throw error instanceof CoveyError ? error : this.#toCoveyError(error as Partial<S3ServiceException> & Error);
    }
  }

  /** Tells a mistake in the settings from an outage, once the SDK has given up retrying. */
  #toCoveyError(error: Partial<S3ServiceException> & Error): CoveyError {
    let cause: Error = error;
    while (cause.cause instanceof Error) cause = cause.cause;
    const reason = getErrorMessage(cause).replace(/\.$/, '') || getErrorCode(cause);
    if (
      cause instanceof CoveyError &&
      (cause.code === 'input' || (cause instanceof ProxyError && cause.needsCredentials))
    )
      return inputError(`Cannot use ${this.url}: ${reason}.`);
    if (/^(Credentials|Token)ProviderError$/.test(error.name)) {
      const problem = `There are no credentials for ${this.url}: ${reason}.`;
      // Credentials that have worked are a role's, and their renewal may succeed later.
      return this.#hasAnswered
        ? new SharedStorageUnavailableError(problem)
        : inputError(
            `${problem} Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or give the machine a role.`,
          );
    }
    const status = error.$metadata?.httpStatusCode;
    if (!status) return new SharedStorageUnavailableError(`${this.url} cannot be reached: ${reason}.`);
    const problem = `${this.url} answered with status ${status}${/^(Unknown|Error$)/.test(error.name) ? '' : `, ${error.name}`}.`;
    const isMistake =
      status >= 300 && status < 500 && !TRANSIENT_STATUSES.includes(status) && !TRANSIENT_CODES.test(error.name);
    return isMistake
      ? inputError(`${problem} Check the bucket, the region and the credentials.`)
      : new SharedStorageUnavailableError(problem);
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
