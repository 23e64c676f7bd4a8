import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import { SERVICE_NAME } from '../../protos/load.js';
import { inputError } from '../../shared/errors.js';
import type { Overview } from '../../shared/report.js';
import { bearerIn, type Gate } from '../access/gate.js';
import type { Jobs } from '../admin.js';
import type { Calls } from '../calls.js';
import type { Reception } from '../reception.js';
import { asRejection } from '../rejection.js';
import { reportOf } from '../watch/report.js';
import { sendFile } from './files.js';

export interface WebOptions {
  readonly gate: Gate;
  readonly calls: Calls;
  /** Beside the server's own. */
  readonly origins: readonly string[];
  readonly jobs: Jobs;
  readonly reception: Reception;
}

export function parseOrigin(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url?.host || !['', '/'].includes(url.pathname) || text.includes('*'))
    throw inputError(`"${text}" is not an origin. Write a scheme and a host, such as https://app.example.com.`);
  return `${url.protocol}//${url.host}`;
}

const PAGES: Record<string, string> = { '/join': 'join.html', '/dashboard': 'dashboard.html' };
const HTTP_STATUS: Record<string, number> = { UNAUTHENTICATED: 401, RESOURCE_EXHAUSTED: 429 };

const GUARDS = {
  'content-security-policy':
    "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'same-origin',
};

/** All that the server does over HTTP/1.1: gRPC-Web, its two pages, and what the dashboard and Prometheus read. */
export function webHandler({ gate, calls, origins, jobs, reception }: WebOptions): RequestListener {
  // A server that no browser calls never loads these.
  let grpcWeb: Promise<RequestListener> | undefined;
  let prometheus: Promise<() => Promise<{ type: string; text: string }>> | undefined;

  /**
   * The origin is checked here as well as by the browser, which would still send a call that it only hides the answer
   * to.
   */
  async function call(request: IncomingMessage, response: ServerResponse) {
    const { origin, host } = request.headers;
    if (origin && ![...origins, `http://${host}`, `https://${host}`].includes(origin))
      return response.writeHead(403).end('This origin is not allowed. The operator allows one with --allow-origin.\n');
    if (origin)
      response
        .setHeader('access-control-allow-origin', origin)
        .setHeader('access-control-expose-headers', 'grpc-status, grpc-message');
    if (request.method === 'OPTIONS') {
      const allowed = 'authorization, content-type, x-grpc-web, x-user-agent, grpc-timeout';
      return response
        .writeHead(204, { 'access-control-allow-headers': allowed, 'access-control-max-age': '7200', vary: 'origin' })
        .end();
    }
    grpcWeb ??= import('./grpc-web.js').then(({ grpcWebHandler }) => grpcWebHandler(calls));
    (await grpcWeb)(request, response);
  }

  async function overview(query: URLSearchParams): Promise<Overview> {
    const { jobs: lines } = await jobs.list();
    const { run } = reception;
    const line = lines.find(({ name }) => name === run?.name);
    // A page that has earlier rounds of this run asks only for the new ones.
    const after = query.get('run') === run?.options.record.id ? Number(query.get('after')) || 0 : 0;
    return { jobs: lines, report: run && line && (await reportOf(run, line, after)) };
  }

  async function route(request: IncomingMessage, response: ServerResponse) {
    const { pathname, searchParams } = new URL(request.url ?? '/', 'http://server');
    const credentials = { bearer: bearerIn(request.headers.authorization), from: request.socket.remoteAddress ?? '' };
    for (const [name, value] of Object.entries(GUARDS)) response.setHeader(name, value);
    if (pathname.startsWith(`/${SERVICE_NAME}/`)) return call(request, response);
    if (pathname === '/overview' || pathname === '/metrics') {
      gate.checkAdmin(credentials, 'watch');
      if (pathname === '/metrics')
        prometheus ??= import('../watch/prometheus.js').then(({ scraper }) => scraper(reception, jobs));
      const { type, text } =
        pathname === '/metrics' && prometheus
          ? await (await prometheus)()
          : { type: 'application/json', text: JSON.stringify(await overview(searchParams)) };
      return response.writeHead(200, { 'content-type': type, 'cache-control': 'no-store' }).end(text);
    }
    gate.count(credentials.from);
    const name = PAGES[pathname] ?? /^\/assets\/(.+)$/.exec(pathname)?.[1];
    if (!name || !(await sendFile(name, request, response)))
      response
        .writeHead(404)
        .end('This is a Covey server. Open an invitation link, or the link that "covey dashboard" prints.\n');
  }

  return (request, response) =>
    route(request, response).catch((error) => {
      const { code, message } = asRejection(error);
      if (response.headersSent) response.destroy();
      else response.writeHead(HTTP_STATUS[code] ?? 500).end(`${message}\n`);
    });
}
