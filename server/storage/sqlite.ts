import Database from 'libsql';
import { inputError } from '../../shared/errors.js';
import { codeOf } from '../../shared/node/files.js';
import type { RoundSummary } from '../events.js';
import type { Checkpoint, Member, RunRecord, RunStore } from './storage.js';

/** The version of the run folder's format is the number of migrations applied. Add to this list; never edit it. */
const migrations = [
  `CREATE TABLE documents (name TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT;
   CREATE TABLE members (id TEXT PRIMARY KEY, key_digest TEXT NOT NULL, state_id TEXT NOT NULL) STRICT;
   CREATE TABLE rounds (round INTEGER PRIMARY KEY, json TEXT NOT NULL) STRICT;`,
];

function open(path: string): Database.Database {
  const database = new Database(path);
  try {
    database.exec('PRAGMA busy_timeout = 5000; PRAGMA synchronous = FULL');
    const [{ user_version: version }] = database.prepare('PRAGMA user_version').all() as { user_version: number }[];
    if (version > migrations.length) {
      throw inputError(
        `${path} has format ${version}, from a newer Covey; this one reads up to ${migrations.length}. Upgrade Covey.`,
      );
    }
    database.exec('PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 64');
    for (let next = version; next < migrations.length; next++) {
      database.exec(`BEGIN; ${migrations[next]} PRAGMA user_version = ${next + 1}; COMMIT`);
    }
    return database;
  } catch (error) {
    database.close();
    if (['SQLITE_NOTADB', 'SQLITE_CORRUPT'].includes(codeOf(error) ?? '')) {
      throw inputError(`${path} is damaged, or is not Covey's. Restore it from a backup, or use another folder.`);
    }
    throw error;
  }
}

export function openSqliteStore(path: string): RunStore {
  const database = open(path);
  const statements = {
    readDocument: database.prepare('SELECT json FROM documents WHERE name = ?'),
    writeDocument: database.prepare('INSERT OR REPLACE INTO documents VALUES (?, ?)'),
    readMembers: database.prepare('SELECT id, key_digest AS keyDigest, state_id AS stateId FROM members'),
    writeMember: database.prepare('INSERT OR REPLACE INTO members VALUES (?, ?, ?)'),
    readRounds: database.prepare('SELECT json FROM rounds ORDER BY round'),
    writeRound: database.prepare('INSERT INTO rounds VALUES (?, ?)'),
  };
  const parsed = <T>(rows: unknown[]): T[] => (rows as { json: string }[]).map(({ json }) => JSON.parse(json));
  const transaction = async (write: () => void) => {
    database.exec('BEGIN IMMEDIATE');
    try {
      write();
      database.exec('COMMIT');
    } finally {
      if (database.inTransaction) database.exec('ROLLBACK');
    }
  };
  return {
    run: async () => parsed<RunRecord>(statements.readDocument.all('run'))[0],
    saveRun: (run) => transaction(() => statements.writeDocument.run('run', JSON.stringify(run))),
    checkpoint: async () => parsed<Checkpoint>(statements.readDocument.all('checkpoint'))[0],
    members: async () => statements.readMembers.all() as Member[],
    history: async () => parsed<RoundSummary>(statements.readRounds.all()),
    commit: (checkpoint, members) =>
      transaction(() => {
        const { schema: _schema, stateDigest: _stateDigest, ...summary } = checkpoint;
        statements.writeRound.run(summary.round, JSON.stringify(summary));
        statements.writeDocument.run('checkpoint', JSON.stringify(checkpoint));
        for (const { id, keyDigest, stateId } of members) statements.writeMember.run(id, keyDigest, stateId);
      }),
    async close() {
      database.close();
    },
  };
}
