// Serves the join page and its scripts from a cache when the server does not. It sees no data and no call of the protocol.

/** scripts/build-web.mjs fills these in, so that each new build is installed afresh. */
declare const BUILD_DIGEST: string;
declare const CACHED_PATHS: readonly string[];

/** The part of a service worker's scope that is used here. TypeScript cannot load its types beside those of a page. */
declare const self: {
  readonly clients: { claim(): Promise<void> };
  skipWaiting(): Promise<void>;
  addEventListener(
    type: 'install' | 'activate',
    listener: (event: { waitUntil(work: Promise<void>): void }) => void,
  ): void;
  addEventListener(
    type: 'fetch',
    listener: (event: { readonly request: Request; respondWith(response: Promise<Response>): void }) => void,
  ): void;
};

const CACHE_NAME = `covey join page ${BUILD_DIGEST}`;
/** A hung server must not keep the page from opening. */
const NETWORK_WAIT_MS = 3000;

async function install(): Promise<void> {
  await (await caches.open(CACHE_NAME)).addAll(CACHED_PATHS);
  await self.skipWaiting();
}

async function activate(): Promise<void> {
  for (const name of await caches.keys()) if (name !== CACHE_NAME) await caches.delete(name);
  await self.clients.claim();
}

/** The server comes first, so that an upgraded one is never spoken to by an old page. */
async function respond(request: Request, path: string): Promise<Response> {
  const cached = await caches.match(path, { cacheName: CACHE_NAME, ignoreVary: true });
  if (!cached) return fetch(request);
  const timeout = new Promise<undefined>((resolve) => setTimeout(resolve, NETWORK_WAIT_MS));
  const fetched = await Promise.race([fetch(request).catch(() => undefined), timeout]);
  return fetched?.ok || fetched?.type === 'opaqueredirect' ? fetched : cached;
}

self.addEventListener('install', (event) => event.waitUntil(install()));
self.addEventListener('activate', (event) => event.waitUntil(activate()));
self.addEventListener('fetch', (event) => {
  const { pathname } = new URL(event.request.url);
  if (CACHED_PATHS.includes(pathname)) event.respondWith(respond(event.request, pathname));
});

export {};
