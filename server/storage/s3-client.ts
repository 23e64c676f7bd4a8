import { Readable } from 'node:stream';
import type { S3Client, S3ClientConfig } from '@aws-sdk/client-s3';
import { getErrorMessage, inputError } from '../../shared/errors.js';
import { loadOptional } from '../../shared/node/optional-packages.js';
import { findProxy, proxyStatusError } from '../../shared/node/proxy.js';
import { proxyFetch } from '../../shared/node/proxy-fetch.js';

export type S3Sdk = typeof import('@aws-sdk/client-s3');

/** The time limit of one attempt, for a call that sets none. */
export const TIMEOUT_MS = 30_000;
const DEFAULT_REGION = 'us-east-1';

/** What the SDK gives to a request handler, once it has signed it. */
interface SignedRequest {
  readonly method: string;
  readonly protocol: string;
  readonly hostname: string;
  readonly port?: number;
  readonly path: string;
  readonly query?: Record<string, string | string[] | null>;
  readonly headers: Record<string, string>;
  readonly body?: string | Uint8Array<ArrayBuffer>;
}

function buildUrl({ protocol, hostname, port, path, query = {} }: SignedRequest): URL {
  const pairs = Object.entries(query).flatMap(([key, values]) =>
    [values].flat().map((value) => `${encodeURIComponent(key)}=${encodeURIComponent(value ?? '')}`),
  );
  const url = new URL(`${protocol}//${hostname}${port ? `:${port}` : ''}${path}`);
  url.search = pairs.join('&');
  return url;
}

/**
 * Makes one attempt at a request. The SDK's own handler knows no proxy variables, and does not retry a download that
 * breaks off, so this reads the whole response.
 */
async function handleRequest(request: SignedRequest, { requestTimeout = TIMEOUT_MS } = {}) {
  const { method, headers, body } = request;
  const url = buildUrl(request);
  const proxy = findProxy(url);
  const signal = AbortSignal.timeout(requestTimeout);
  try {
    const response = await proxyFetch(url, { method, headers, body, signal, redirect: 'manual' });
    const bytes = Buffer.from(await response.arrayBuffer());
    if (proxy && response.status === 407) throw proxyStatusError(proxy, response.status, url.host);
    return {
      response: {
        statusCode: response.status,
        headers: Object.fromEntries(response.headers),
        body: Readable.from([bytes]),
      },
    };
  } catch (error) {
    // The SDK retries an error that has this property. It knows the codes of Node's sockets, but not those of `fetch`.
    throw Object.assign(new Error(getErrorMessage(error), { cause: error }), { $retryable: {} });
  }
}

async function loadSdk(): Promise<S3Sdk> {
  // Under Node 20 the SDK warns about its own later versions, which npm would not choose.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
  return loadOptional('blobs', () => import('@aws-sdk/client-s3'));
}

/** Keys in the environment come before a profile, as for the AWS CLI, and then no instance is asked for its region. */
function readStaticSettings(env: NodeJS.ProcessEnv): S3ClientConfig {
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = env;
  if (!accessKeyId || !secretAccessKey) return {};
  return {
    credentials: { accessKeyId, secretAccessKey, sessionToken: env.AWS_SESSION_TOKEN || undefined },
    ...(!env.AWS_PROFILE && { region: env.AWS_REGION || DEFAULT_REGION }),
  };
}

/** Loads AWS's SDK, and makes a client with the credentials, region and endpoint that the SDK finds. */
export async function openS3Client(): Promise<{ sdk: S3Sdk; client: S3Client }> {
  const addressingStyle = process.env.AWS_S3_ADDRESSING_STYLE || 'auto';
  if (!['auto', 'path', 'virtual'].includes(addressingStyle))
    throw inputError('AWS_S3_ADDRESSING_STYLE must be auto, path or virtual.');
  const sdk = await loadSdk();
  const staticSettings = readStaticSettings(process.env);
  const found = new sdk.S3Client(staticSettings).config;
  const endpoint = await found.serviceConfiguredEndpoint?.();
  if (endpoint && !(/^https?:\/\//.test(endpoint) && URL.canParse(endpoint)))
    throw inputError("AWS_ENDPOINT_URL, or a profile's endpoint_url, must be an http or https URL.");
  const client = new sdk.S3Client({
    ...staticSettings,
    region: await found.region().catch((error) => {
      if (getErrorMessage(error) === 'Region is missing') return DEFAULT_REGION;
      throw inputError(`--blobs: ${getErrorMessage(error)}`);
    }),
    followRegionRedirects: true,
    // Few other stores have a DNS name for each bucket.
    forcePathStyle: addressingStyle === 'auto' ? Boolean(endpoint) : addressingStyle === 'path',
    // Every blob has its SHA-256 checked both ways, and some other stores refuse the SDK's own checksums.
    requestChecksumCalculation: 'WHEN_REQUIRED',
    responseChecksumValidation: 'WHEN_REQUIRED',
    // `fetch` cannot send it.
    expectContinueHeader: false,
    requestHandler: { handle: handleRequest },
  });
  return { sdk, client };
}
