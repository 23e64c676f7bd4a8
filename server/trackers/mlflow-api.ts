// Calls MLflow's REST API, version 2.0, with the credentials that MLflow's own client reads from the environment.
import { inputError } from '../../shared/errors.js';
import { getErrorCode } from '../../shared/node/files.js';
import { ProxyError } from '../../shared/node/proxy.js';
import { proxyFetch } from '../../shared/node/proxy-fetch.js';
import { isRecord, pickBy } from '../../shared/objects.js';

const CREDENTIALS_HINT = 'Set MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD';

/** For processes that host clients. */
export const withoutTrackerCredentials = (environment: NodeJS.ProcessEnv): NodeJS.ProcessEnv =>
  pickBy(environment, (_, name) => !name.startsWith('MLFLOW_TRACKING_'));

/** A server or a proxy may quote a request's headers, so no text of an answer is kept but MLflow's error code. */
export class MlflowError extends Error {
  constructor(
    status: number,
    readonly code?: string,
  ) {
    const answer = `it answered with HTTP ${status}${code ? ` (${code})` : ''}`;
    super(`${answer}${status === 401 || status === 403 ? `. ${CREDENTIALS_HINT}` : ''}`);
  }
}

/** No message quotes the text, which may hold a password. */
function parseTrackingUrl(text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !['http:', 'https:'].includes(url.protocol) || url.search || url.hash)
    throw inputError("--mlflow: give a tracking server's address, such as http://localhost:5000.");
  if (url.username || url.password)
    throw inputError(
      `--mlflow: other users can see a command's arguments, so leave credentials out. ${CREDENTIALS_HINT}.`,
    );
  return url;
}

/** As in MLflow's client, a user name and password take precedence over a token. */
function readAuthorization(): Record<string, string> {
  const { MLFLOW_TRACKING_USERNAME: user, MLFLOW_TRACKING_PASSWORD: password } = process.env;
  if (user && password) return { authorization: `Basic ${Buffer.from(`${user}:${password}`).toString('base64')}` };
  const token = process.env.MLFLOW_TRACKING_TOKEN?.trim();
  if (!token && (user || password))
    throw inputError('MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD go together. Set both.');
  if (token && /[^ -~]/.test(token))
    throw inputError('MLFLOW_TRACKING_TOKEN has a line break, or another character that HTTP cannot carry.');
  return token ? { authorization: `Bearer ${token}` } : {};
}

function describeNetworkError(error: Error): string {
  if (error instanceof ProxyError) return error.message.replace(/\.$/, '');
  const code = getErrorCode(error.cause);
  return `it cannot be reached${code ? ` (${code})` : ''}`;
}

export class MlflowApi {
  readonly baseUrl: string;
  readonly #headers = { 'content-type': 'application/json', ...readAuthorization() };

  constructor(trackingUrl: string) {
    this.baseUrl = parseTrackingUrl(trackingUrl).href.replace(/\/+$/, '');
  }

  get<Reply>(path: string, query: Record<string, string>, signal: AbortSignal): Promise<Reply> {
    return this.#call(`${path}?${new URLSearchParams(query)}`, { method: 'GET', signal });
  }

  post<Reply>(path: string, request: object, signal: AbortSignal): Promise<Reply> {
    return this.#call(path, { method: 'POST', body: JSON.stringify(request), signal });
  }

  /** No redirect is followed, so the credentials go to no other host. */
  async #call<Reply>(path: string, request: { method: string; body?: string; signal: AbortSignal }): Promise<Reply> {
    const url = new URL(`${this.baseUrl}/api/2.0/mlflow/${path}`);
    const options = { ...request, headers: this.#headers, redirect: 'manual' } as const;
    const response = await proxyFetch(url, options).catch((error) => {
      request.signal.throwIfAborted();
      throw new Error(describeNetworkError(error));
    });
    const reply: unknown = await response.json().catch(() => request.signal.throwIfAborted());
    if (!response.ok) {
      const code = isRecord(reply) ? String(reply.error_code) : '';
      throw new MlflowError(response.status, /^[A-Z_]+$/.test(code) ? code : undefined);
    }
    if (!isRecord(reply)) throw new Error("its answer is not MLflow's");
    return reply as Reply;
  }
}
