import type { RoundSummary } from '../events.js';
import { openDatabase, transaction } from './sqlite-database.js';
import { encodeRecord, parseJsonRows } from './sqlite-integrity.js';
import {
  fromMemberRow,
  type MemberRow,
  type OpenRound,
  type RoundCheckpoint,
  type RunMember,
  type RunRecord,
  type RunStore,
  toMemberRow,
  toRoundSummary,
} from './store-interfaces.js';

const migrations = [
  `CREATE TABLE documents (name TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT;
   CREATE TABLE members (id TEXT PRIMARY KEY, key_digest TEXT NOT NULL, state_id TEXT NOT NULL) STRICT;
   CREATE TABLE rounds (round INTEGER PRIMARY KEY, json TEXT NOT NULL) STRICT;`,
  // Records now have checksums. Members are no JSON records, so this gives SQLite's own check a second copy to compare.
  `ALTER TABLE members ADD COLUMN details TEXT NOT NULL DEFAULT '{}';
   CREATE INDEX members_copy ON members (id, key_digest, state_id, details);`,
];

/** For `evidence`, see `openDatabase`. */
export function openSqliteRunStore(path: string, evidence?: string): RunStore {
  const database = openDatabase(path, migrations, evidence);
  const statements = {
    readDocument: database.prepare('SELECT json FROM documents WHERE name = ?'),
    writeDocument: database.prepare('INSERT OR REPLACE INTO documents VALUES (?, ?)'),
    deleteDocument: database.prepare('DELETE FROM documents WHERE name = ?'),
    readMembers: database.prepare('SELECT id, key_digest AS keyDigest, state_id AS stateId, details FROM members'),
    writeMember: database.prepare('INSERT OR REPLACE INTO members VALUES (?, ?, ?, ?)'),
    deleteMember: database.prepare('DELETE FROM members WHERE id = ?'),
    deleteRound: database.prepare('DELETE FROM rounds WHERE round = ?'),
    readRounds: database.prepare('SELECT json FROM rounds WHERE round > ? ORDER BY round'),
    writeRound: database.prepare('INSERT INTO rounds VALUES (?, ?)'),
  };
  const writeMembers = (members: readonly RunMember[]) => {
    for (const { id, keyDigest, stateId, details } of members.map(toMemberRow))
      statements.writeMember.run(id, keyDigest, stateId, details);
  };
  return {
    run: async () => parseJsonRows<RunRecord>(statements.readDocument.all('run'))[0],
    saveRun: (run) => transaction(database, () => void statements.writeDocument.run('run', encodeRecord(run))),
    checkpoint: async () => parseJsonRows<RoundCheckpoint>(statements.readDocument.all('checkpoint'))[0],
    members: async () => (statements.readMembers.all() as MemberRow[]).map(fromMemberRow),
    history: async (after = 0) => parseJsonRows<RoundSummary>(statements.readRounds.all(after)),
    openRound: async () => parseJsonRows<OpenRound>(statements.readDocument.all('open round'))[0],
    saveOpenRound: (open, members) =>
      transaction(database, () => {
        statements.writeDocument.run('open round', encodeRecord(open));
        writeMembers(members);
      }),
    commit: (checkpoint, members) =>
      transaction(database, () => {
        statements.writeRound.run(checkpoint.round, encodeRecord(toRoundSummary(checkpoint)));
        statements.writeDocument.run('checkpoint', encodeRecord(checkpoint));
        statements.deleteDocument.run('open round');
        writeMembers(members);
      }),
    prune: ({ rounds, members }) =>
      transaction(database, () => {
        for (const round of rounds) statements.deleteRound.run(round);
        for (const id of members) statements.deleteMember.run(id);
      }),
    discard: () =>
      transaction(database, () => {
        statements.deleteDocument.run('open round');
        database.exec('DELETE FROM members');
      }),
    async close() {
      database.close();
    },
  };
}
