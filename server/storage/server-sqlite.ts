import { openDatabase, parsed, transaction } from './database.js';
import type { ServerStore } from './storage.js';

const migrations = [
  `CREATE TABLE invitations (id TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT;
   CREATE TABLE sites (public_key TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT;
   CREATE TABLE jobs (name TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT;`,
];

export function openServerStore(path: string): ServerStore {
  const database = openDatabase(path, migrations);
  const all = async <T>(table: string) => parsed<T>(database.prepare(`SELECT json FROM ${table} ORDER BY rowid`).all());
  const put = (table: string, key: string, record: object) =>
    void database.prepare(`INSERT OR REPLACE INTO ${table} VALUES (?, ?)`).run(key, JSON.stringify(record));
  return {
    invitations: () => all('invitations'),
    sites: () => all('sites'),
    jobs: () => all('jobs'),
    saveAccess: (invitations, sites) =>
      transaction(database, () => {
        for (const each of invitations) put('invitations', each.id, each);
        for (const each of sites) put('sites', each.publicKey, each);
      }),
    saveJob: (job) => transaction(database, () => put('jobs', job.name, job)),
    async close() {
      database.close();
    },
  };
}
