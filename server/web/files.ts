import { readdir, readFile } from 'node:fs/promises';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createRequire } from 'node:module';
import { dirname, extname, join } from 'node:path';
import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import { packagePath } from '../../shared/node/files.js';
import { digestOf } from '../../shared/node/hash.js';

const TYPES: Record<string, string> = {
  '.html': 'text/html; charset=utf-8',
  '.css': 'text/css',
  '.js': 'text/javascript',
  '.mjs': 'text/javascript',
  '.wasm': 'application/wasm',
};

/** Too large to pack with Covey, and so served from the installed ONNX Runtime, whose two halves must match. */
const RUNTIME = ['ort.wasm.bundle.min.mjs', 'ort-wasm-simd-threaded.wasm'];

async function pathOf(name: string): Promise<string | undefined> {
  const folder = packagePath('dist', 'pages');
  if (RUNTIME.includes(name))
    return join(dirname(createRequire(import.meta.url).resolve('onnxruntime-web/wasm')), name);
  return (await readdir(folder)).includes(name) ? join(folder, name) : undefined;
}

const packed = new Map<string, Promise<{ bytes: Buffer; etag: string }>>();

async function pack(path: string) {
  const bytes = await promisify(gzip)(await readFile(path));
  return { bytes, etag: `W/"${digestOf(bytes).slice(0, 32)}"` };
}

/** Returns whether there is a file of that name. */
export async function sendFile(name: string, { headers }: IncomingMessage, response: ServerResponse): Promise<boolean> {
  const path = await pathOf(name);
  if (!path) return false;
  const packing = packed.get(name) ?? pack(path);
  packed.set(name, packing);
  const { bytes, etag } = await packing;
  const about = { 'content-type': TYPES[extname(name)], 'cache-control': 'no-cache', vary: 'accept-encoding', etag };
  if (headers['if-none-match'] === etag) response.writeHead(304, about).end();
  else if (headers['accept-encoding']?.includes('gzip'))
    response.writeHead(200, { ...about, 'content-encoding': 'gzip' }).end(bytes);
  else response.writeHead(200, about).end(await promisify(gunzip)(bytes));
  return true;
}
