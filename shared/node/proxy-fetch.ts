import type { Dispatcher } from 'undici';
import { findProxy, type HttpProxy, ProxyError, proxyStatusError } from './proxy.js';

export interface ProxyFetchOptions {
  readonly method?: string;
  readonly headers?: Record<string, string>;
  readonly body?: string | Uint8Array<ArrayBuffer>;
  readonly signal?: AbortSignal;
  /** The caller follows redirects, since each host may have its own route. */
  readonly redirect: 'manual';
}

const dispatchers = new Map<string, Dispatcher>();

function toProxyError(proxy: HttpProxy, url: URL, error: Error): ProxyError {
  let cause: NodeJS.ErrnoException = error;
  while (cause.cause instanceof Error) cause = cause.cause;
  // undici has the proxy's status only in its message.
  const status = /^Proxy .*\((\d{3})\)/.exec(cause.message)?.[1];
  if (status) return proxyStatusError(proxy, Number(status), url.host);
  const isUnreachable = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E(HOST|NET)UNREACH|UND_ERR_CONNECT_TIMEOUT)$/.test(
    cause.code ?? '',
  );
  const problem = isUnreachable ? 'cannot be reached' : `gave no working connection to ${url.host}`;
  return new ProxyError(proxy, cause.code ? `${problem} (${cause.code})` : problem);
}

/** `fetch`, through the proxy that the environment names for `url`, if any. Throws `ProxyError` if that fails. */
export async function proxyFetch(url: URL, options: ProxyFetchOptions): Promise<Response> {
  const proxy = findProxy(url);
  if (!proxy) return fetch(url, options);
  const undici = await import('undici');
  const key = `${proxy.origin} ${proxy.authorization}`;
  // Proxies commonly allow CONNECT only to port 443, so a plain HTTP request is forwarded instead.
  const dispatcher =
    dispatchers.get(key) ??
    new undici.ProxyAgent({ uri: proxy.origin, token: proxy.authorization, proxyTunnel: false });
  dispatchers.set(key, dispatcher);
  try {
    return (await undici.fetch(url, { ...options, dispatcher })) as unknown as Response;
  } catch (error) {
    options.signal?.throwIfAborted();
    throw toProxyError(proxy, url, error as Error);
  }
}
