import { sha256Sync } from '../../shared/node/hash.js';
import type { RoundSummary } from '../events.js';
import {
  type BlobStore,
  type OpenRound,
  type RoundCheckpoint,
  type RunMember,
  type RunRecord,
  type RunStorage,
  type RunStore,
  toRoundSummary,
} from './store-interfaces.js';

/** Copies through JSON, as a database would, so that a run cannot tell this store from a durable one. */
const copyRecord = <T>(record: T): T => (record === undefined ? record : JSON.parse(JSON.stringify(record)));

function createMemoryRunStore(): RunStore {
  let run: RunRecord | undefined;
  let checkpoint: RoundCheckpoint | undefined;
  let openRound: OpenRound | undefined;
  let history: RoundSummary[] = [];
  const members = new Map<string, RunMember>();
  const saveMembers = (changed: readonly RunMember[]) => {
    for (const member of changed) members.set(member.id, copyRecord(member));
  };
  return {
    run: async () => copyRecord(run),
    checkpoint: async () => copyRecord(checkpoint),
    openRound: async () => copyRecord(openRound),
    members: async () => copyRecord([...members.values()]),
    history: async (after = 0) => copyRecord(history.filter(({ round }) => round > after)),
    async saveRun(record) {
      run = copyRecord(record);
    },
    async saveOpenRound(open, changedMembers) {
      openRound = copyRecord(open);
      saveMembers(changedMembers);
    },
    async commit(committed, changedMembers) {
      checkpoint = copyRecord(committed);
      history.push(toRoundSummary(checkpoint));
      openRound = undefined;
      saveMembers(changedMembers);
    },
    async prune(obsolete) {
      history = history.filter(({ round }) => !obsolete.rounds.includes(round));
      for (const id of obsolete.members) members.delete(id);
    },
    async discard() {
      openRound = undefined;
      members.clear();
    },
    async close() {},
  };
}

function createMemoryBlobStore(): BlobStore {
  const blobs = new Map<string, Uint8Array>();
  return {
    async put(bytes) {
      const digest = sha256Sync(bytes);
      blobs.set(digest, new Uint8Array(bytes));
      return digest;
    },
    async get(digest) {
      const bytes = blobs.get(digest);
      if (!bytes) throw new RangeError(`The blob ${digest} is not stored`);
      return new Uint8Array(bytes);
    },
    async keepOnly(digests) {
      for (const digest of blobs.keys()) if (!digests.includes(digest)) blobs.delete(digest);
    },
  };
}

/** A run's records and blobs, which last as long as this object does. A second server that is given it resumes the run. */
export const createMemoryRunStorage = (): RunStorage => ({
  store: createMemoryRunStore(),
  blobs: createMemoryBlobStore(),
});
