import {
  fromMemberRow,
  type MemberRow,
  type RunMember,
  type RunStore,
  type ServerStore,
  toMemberRow,
  toRoundSummary,
} from '../store-interfaces.js';
import type { SqlQuery } from './connection.js';
import type { LeaderLease } from './leader-lease.js';

const parseJsonRows = async <T>(rows: Promise<{ json: string }[]>): Promise<T[]> =>
  (await rows).map(({ json }) => JSON.parse(json));

/** The records of the run of this `name`. */
export function createPostgresRunStore(lease: LeaderLease, name: string): RunStore {
  const readDocument = async <T>(key: string) =>
    (await parseJsonRows<T>(lease.read('SELECT json FROM covey_documents WHERE run = $1 AND name = $2', name, key)))[0];
  const writeDocument = (query: SqlQuery, key: string, value: object) =>
    query(
      'INSERT INTO covey_documents VALUES ($1, $2, $3) ON CONFLICT (run, name) DO UPDATE SET json = $3',
      name,
      key,
      JSON.stringify(value),
    );
  const deleteOpenRound = (query: SqlQuery) =>
    query("DELETE FROM covey_documents WHERE run = $1 AND name = 'open round'", name);
  const putMembers = (query: SqlQuery, members: readonly RunMember[]) =>
    query(
      `INSERT INTO covey_members SELECT $1, * FROM unnest($2::text[], $3::text[], $4::text[], $5::text[])
       ON CONFLICT (run, id) DO UPDATE
       SET key_digest = excluded.key_digest, state_id = excluded.state_id, details = excluded.details`,
      name,
      ...(['id', 'keyDigest', 'stateId', 'details'] as const).map((column) =>
        members.map((member) => toMemberRow(member)[column]),
      ),
    );
  return {
    run: () => readDocument('run'),
    saveRun: (run) => lease.write((query) => writeDocument(query, 'run', run)),
    checkpoint: () => readDocument('checkpoint'),
    async members() {
      const columns = 'id, key_digest AS "keyDigest", state_id AS "stateId", details';
      const rows = await lease.read<MemberRow>(`SELECT ${columns} FROM covey_members WHERE run = $1`, name);
      return rows.map(fromMemberRow);
    },
    history: (after = 0) =>
      parseJsonRows(
        lease.read('SELECT json FROM covey_rounds WHERE run = $1 AND round > $2 ORDER BY round', name, after),
      ),
    openRound: () => readDocument('open round'),
    saveOpenRound: (open, members) =>
      lease.write(async (query) => {
        await writeDocument(query, 'open round', open);
        await putMembers(query, members);
      }),
    commit: (checkpoint, members) =>
      lease.write(async (query) => {
        await writeDocument(query, 'checkpoint', checkpoint);
        await query(
          'INSERT INTO covey_rounds VALUES ($1, $2, $3)',
          name,
          checkpoint.round,
          JSON.stringify(toRoundSummary(checkpoint)),
        );
        await deleteOpenRound(query);
        await putMembers(query, members);
      }),
    prune: ({ rounds, members }) =>
      lease.write(async (query) => {
        await query('DELETE FROM covey_rounds WHERE run = $1 AND round = ANY($2)', name, rounds);
        await query('DELETE FROM covey_members WHERE run = $1 AND id = ANY($2)', name, members);
      }),
    discard: () =>
      lease.write(async (query) => {
        await deleteOpenRound(query);
        await query('DELETE FROM covey_members WHERE run = $1', name);
      }),
    async close() {},
  };
}

const readRecords = <T>(lease: LeaderLease, kind: string) =>
  parseJsonRows<T>(lease.read('SELECT json FROM covey_records WHERE kind = $1 ORDER BY saved', kind));

const putRecord = (query: SqlQuery, kind: string, key: string, record: object) =>
  query(
    "INSERT INTO covey_records VALUES ($1, $2, $3, nextval('covey_saves')) ON CONFLICT (kind, key) DO UPDATE SET json = $3, saved = excluded.saved",
    kind,
    key,
    JSON.stringify(record),
  );

export const createPostgresServerStore = (lease: LeaderLease): ServerStore => ({
  invitations: () => readRecords(lease, 'invitation'),
  sites: () => readRecords(lease, 'site'),
  jobs: () => readRecords(lease, 'job'),
  saveAccess: (invitations, sites) =>
    lease.write(async (query) => {
      for (const invitation of invitations) await putRecord(query, 'invitation', invitation.id, invitation);
      for (const site of sites) await putRecord(query, 'site', site.publicKey, site);
    }),
  saveJob: (job) => lease.write((query) => putRecord(query, 'job', job.name, job)),
  async close() {},
});

/** The first server to ask calls `generate`, and every later one gets what it stored. */
export async function loadOrCreateSecret(
  lease: LeaderLease,
  name: string,
  generate: () => Promise<string>,
): Promise<string> {
  const stored = (await readRecords<{ name: string; value: string }>(lease, 'secret')).find(
    (secret) => secret.name === name,
  );
  const value = stored?.value ?? (await generate());
  if (!stored) await lease.write((query) => putRecord(query, 'secret', name, { name, value }));
  return value;
}
