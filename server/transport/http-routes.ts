import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import { SERVICE_NAME } from '../../protos/load.js';
import { inputError } from '../../shared/errors.js';
import { loadOptional } from '../../shared/node/optional-packages.js';
import { type Authenticator, parseBearer } from '../access/authenticator.js';
import type { DashboardFeed } from '../dashboard/feed.js';
import type { JobAdmin } from '../rpc/admin-handlers.js';
import { previewInvitation } from '../rpc/invitation-preview.js';
import type { RunRouter } from '../rpc/run-router.js';
import type { CallTable } from './call-table.js';
import { type ConnectionLimiter, formatPeer } from './connection-limiter.js';
import { sendStaticFile } from './static-files.js';
import { asStatusError } from './status-error.js';

export interface HttpHandlerOptions {
  readonly authenticator: Authenticator;
  readonly connections: ConnectionLimiter;
  readonly calls: CallTable;
  /** The origins that may call it, beside the server's own. */
  readonly origins: readonly string[];
  readonly jobs: JobAdmin;
  readonly router: RunRouter;
  readonly dashboard: DashboardFeed;
}

export function parseOrigin(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url?.host || !['', '/'].includes(url.pathname) || text.includes('*'))
    throw inputError(`"${text}" is not an origin. Write a scheme and a host, such as https://app.example.com.`);
  return `${url.protocol}//${url.host}`;
}

const PAGES: Record<string, string> = {
  '/join': 'join.html',
  '/dashboard': 'dashboard.html',
  // A service worker controls only the paths below its own.
  '/service-worker.js': 'service-worker.js',
};
const HTTP_STATUS: Record<string, number> = { UNAUTHENTICATED: 401, RESOURCE_EXHAUSTED: 429 };

const SECURITY_HEADERS = {
  'content-security-policy':
    "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'same-origin',
};

/** All that the server does over HTTP/1.1: gRPC-Web, its two pages, and what the dashboard and Prometheus read. */
export function createHttpHandler({
  authenticator,
  connections,
  calls,
  origins,
  jobs,
  router,
  dashboard,
}: HttpHandlerOptions): RequestListener {
  // A server that no browser calls never loads these.
  let grpcWeb: Promise<RequestListener> | undefined;
  let prometheus: Promise<() => Promise<{ type: string; text: string }>> | undefined;

  /**
   * The origin is checked here too, since a browser may send a forbidden call and only hide the answer.
   */
  async function handleGrpcWeb(request: IncomingMessage, response: ServerResponse) {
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
    grpcWeb ??= loadOptional('servingBrowsers', () => import('./grpc-web.js')).then(({ createGrpcWebHandler }) =>
      createGrpcWebHandler(calls),
    );
    (await grpcWeb)(request, response);
  }

  async function scrapeMetrics() {
    prometheus ??= loadOptional('prometheus', () => import('../monitoring/prometheus.js')).then(({ createScraper }) =>
      createScraper(router, jobs),
    );
    const scrape = await prometheus;
    return scrape();
  }

  async function route(request: IncomingMessage, response: ServerResponse) {
    const { pathname, searchParams } = new URL(request.url ?? '/', 'http://server');
    const credentials = {
      bearer: parseBearer(request.headers.authorization),
      from: request.socket.remoteAddress ?? '',
    };
    const peer = formatPeer(request.socket);
    connections.checkCredential(peer, credentials.bearer);
    for (const [name, value] of Object.entries(SECURITY_HEADERS)) response.setHeader(name, value);
    if (pathname.startsWith(`/${SERVICE_NAME}/`)) return handleGrpcWeb(request, response);
    if (pathname === '/updates') {
      authenticator.checkAdmin(credentials, 'watch');
      return dashboard.stream(searchParams, response);
    }
    if (pathname === '/overview' || pathname === '/metrics') {
      authenticator.checkAdmin(credentials, 'watch');
      const { type, text } =
        pathname === '/metrics'
          ? await scrapeMetrics()
          : { type: 'application/json', text: JSON.stringify(await dashboard.read(searchParams)) };
      return response.writeHead(200, { 'content-type': type, 'cache-control': 'no-store' }).end(text);
    }
    if (pathname === '/invitation') {
      const preview = await previewInvitation({ authenticator, router, jobs }, credentials, searchParams.get('job'));
      const headers = { 'content-type': 'application/json', 'cache-control': 'no-store' };
      return response.writeHead(200, headers).end(JSON.stringify(preview));
    }
    authenticator.checkRate(credentials.from);
    const name = PAGES[pathname] ?? /^\/assets\/(.+)$/.exec(pathname)?.[1];
    if (name) connections.allowDownload(peer);
    if (!name || !(await sendStaticFile(name, request, response)))
      response
        .writeHead(404)
        .end('This is a Covey server. Open an invitation link, or the link that "covey dashboard" prints.\n');
  }

  return (request, response) =>
    route(request, response).catch((error) => {
      const { code, message } = asStatusError(error);
      if (response.headersSent) response.destroy();
      else response.writeHead(HTTP_STATUS[code] ?? 500).end(`${message}\n`);
    });
}
