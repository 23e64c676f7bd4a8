import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { cachePath } from '../../../shared/node/asset-folder.js';
import { sha256Sync } from '../../../shared/node/hash.js';
import { openSqlite } from '../../../shared/node/sqlite.js';
import type { VectorCache } from '../onnx-encoder.js';

const FORMAT = 1;

/**
 * A disk cache of one encoder's vectors, by the hash of their text. Processes may share it. Vectors reveal their text,
 * so only the owner may read the folder.
 */
export function openVectorCache(encoder: string): VectorCache {
  const folder = cachePath('vectors');
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const database = openSqlite(join(folder, `${FORMAT}-${encoder}.sqlite`));
  database.exec(`PRAGMA busy_timeout = 60000; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, data BLOB NOT NULL)`);
  const read = database.prepare('SELECT data FROM vectors WHERE key = ?');
  const write = database.prepare('INSERT OR IGNORE INTO vectors VALUES (?, ?)');
  return {
    get(key) {
      const row = read.get([sha256Sync(key)]) as { data: Uint8Array } | undefined;
      return row && new Float32Array(new Uint8Array(row.data).buffer);
    },
    set(key, { buffer, byteOffset, byteLength }) {
      write.run([sha256Sync(key), Buffer.from(buffer, byteOffset, byteLength)]);
    },
  };
}
