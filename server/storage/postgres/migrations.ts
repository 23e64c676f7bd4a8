import { inputError } from '../../../shared/errors.js';
import type { SqlQuery } from './connection.js';

/** The version of the format is the number of these that have been applied. Add to the list; never edit it. */
export const MIGRATIONS: readonly string[] = [
  `CREATE TABLE covey_documents (run TEXT, name TEXT, json TEXT NOT NULL, PRIMARY KEY (run, name));
   CREATE TABLE covey_members (run TEXT, id TEXT, key_digest TEXT NOT NULL, state_id TEXT NOT NULL, PRIMARY KEY (run, id));
   CREATE TABLE covey_rounds (run TEXT, round INTEGER, json TEXT NOT NULL, PRIMARY KEY (run, round));
   CREATE SEQUENCE covey_saves;
   CREATE TABLE covey_records (kind TEXT, key TEXT, json TEXT NOT NULL, saved BIGINT NOT NULL, PRIMARY KEY (kind, key));`,
  `ALTER TABLE covey_members ADD COLUMN details TEXT NOT NULL DEFAULT '{}';`,
];

/** Every version of Covey reads this one row, so its columns stay as they are. `id` keeps apart the blobs of two databases. */
export async function createLeaseTable(query: SqlQuery): Promise<void> {
  await query("SELECT pg_advisory_xact_lock(hashtext('covey_lease'))");
  await query(
    `CREATE TABLE IF NOT EXISTS covey_lease (
       one BOOLEAN PRIMARY KEY DEFAULT true CHECK (one), id UUID NOT NULL DEFAULT gen_random_uuid(), version INTEGER NOT NULL DEFAULT 0,
       epoch INTEGER NOT NULL DEFAULT 0, holder TEXT NOT NULL DEFAULT '', expires TIMESTAMPTZ NOT NULL DEFAULT 'epoch')`,
  );
  await query('INSERT INTO covey_lease SELECT WHERE NOT EXISTS (SELECT FROM covey_lease)');
}

export function checkVersion(version: number, place: string, migrations: readonly string[]): void {
  if (version > migrations.length)
    throw inputError(
      `Format ${version} of ${place} is from a newer Covey; this one reads up to ${migrations.length}. Upgrade Covey.`,
    );
}

/** Call this in the transaction that takes the lease, so that no older server is at work meanwhile. */
export async function migrate(query: SqlQuery, version: number, migrations: readonly string[]): Promise<void> {
  for (const migration of migrations.slice(version)) await query(migration);
  await query('UPDATE covey_lease SET version = $1', migrations.length);
}
