import { openDatabase, transaction } from './sqlite-database.js';
import { encodeRecord, parseJsonRows } from './sqlite-integrity.js';
import type { ServerStore } from './store-interfaces.js';

const migrations = [
  `CREATE TABLE invitations (id TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT;
   CREATE TABLE sites (public_key TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT;
   CREATE TABLE jobs (name TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT;`,
  '/* Records now have checksums, which an older Covey cannot read. */',
];

/** For `evidence`, see `openDatabase`. */
export function openSqliteServerStore(path: string, evidence?: string): ServerStore {
  const database = openDatabase(path, migrations, evidence);
  const readAll = async <T>(table: string) =>
    parseJsonRows<T>(database.prepare(`SELECT json FROM ${table} ORDER BY rowid`).all());
  const put = (table: string, key: string, record: object) =>
    void database.prepare(`INSERT OR REPLACE INTO ${table} VALUES (?, ?)`).run(key, encodeRecord(record));
  return {
    invitations: () => readAll('invitations'),
    sites: () => readAll('sites'),
    jobs: () => readAll('jobs'),
    saveAccess: (invitations, sites) =>
      transaction(database, () => {
        for (const invitation of invitations) put('invitations', invitation.id, invitation);
        for (const site of sites) put('sites', site.publicKey, site);
      }),
    saveJob: (job) => transaction(database, () => put('jobs', job.name, job)),
    async close() {
      database.close();
    },
  };
}
