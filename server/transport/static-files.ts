import { readdir, readFile } from 'node:fs/promises';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createRequire } from 'node:module';
import { dirname, extname, join } from 'node:path';
import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import { packagePath } from '../../shared/node/files.js';
import { sha256Sync } from '../../shared/node/hash.js';
import { assertInstalled } from '../../shared/node/optional-packages.js';

const CONTENT_TYPES: Record<string, string> = {
  '.html': 'text/html; charset=utf-8',
  '.css': 'text/css',
  '.js': 'text/javascript',
  '.mjs': 'text/javascript',
  '.wasm': 'application/wasm',
};

/** Too large to pack with Covey, and so served from the installed ONNX Runtime, whose script and WebAssembly must match. */
const ONNX_RUNTIME_FILES = ['ort.wasm.bundle.min.mjs', 'ort-wasm-simd-threaded.wasm'];

async function findStaticFile(name: string): Promise<string | undefined> {
  const folder = packagePath('dist', 'pages');
  if (ONNX_RUNTIME_FILES.includes(name)) {
    assertInstalled('servingBrowsers');
    return join(dirname(createRequire(import.meta.url).resolve('onnxruntime-web/wasm')), name);
  }
  return (await readdir(folder)).includes(name) ? join(folder, name) : undefined;
}

const gzipCache = new Map<string, Promise<{ bytes: Buffer; etag: string }>>();

async function gzipFile(path: string) {
  const bytes = await promisify(gzip)(await readFile(path));
  return { bytes, etag: `W/"${sha256Sync(bytes).slice(0, 32)}"` };
}

/** Sends one file of the built pages. Returns false if there is none of that name. */
export async function sendStaticFile(
  name: string,
  { headers }: IncomingMessage,
  response: ServerResponse,
): Promise<boolean> {
  const path = await findStaticFile(name);
  if (!path) return false;
  const compressed = gzipCache.get(name) ?? gzipFile(path);
  gzipCache.set(name, compressed);
  const { bytes, etag } = await compressed;
  const responseHeaders = {
    'content-type': CONTENT_TYPES[extname(name)],
    'cache-control': 'no-cache',
    vary: 'accept-encoding',
    etag,
  };
  if (headers['if-none-match'] === etag) response.writeHead(304, responseHeaders).end();
  else if (headers['accept-encoding']?.includes('gzip'))
    response.writeHead(200, { ...responseHeaders, 'content-encoding': 'gzip' }).end(bytes);
  else response.writeHead(200, responseHeaders).end(await promisify(gunzip)(bytes));
  return true;
}
