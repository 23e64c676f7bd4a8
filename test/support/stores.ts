import { expect, test } from 'vitest';
import { range } from '../../shared/math.js';
import { sha256Sync } from '../../shared/node/hash.js';

export const checkpointOf = (round) => ({
  round,
  clients: 2,
  metrics: { loss: 0.1 + 0.2 },
  clientMetrics: {},
  schema: { kind: 'ranking' },
  stateDigest: `state ${round}`,
});
const member = (id, stateId = '') => ({ id, keyDigest: `key ${id}`, stateId });
const bytesOf = (text) => new TextEncoder().encode(text);

/** What every kind of storage must do. `fresh` gives a function that opens one storage, each time as a server that has just started. */
export function testStorage(fresh) {
  test('a run keeps its record, rounds, members and open round through a restart', async () => {
    const open = await fresh();
    const { store } = await open();
    expect(await store.run()).toBeUndefined();
    expect(await store.checkpoint()).toBeUndefined();
    expect(await store.openRound()).toBeUndefined();
    expect(await store.members()).toEqual([]);
    expect(await store.history()).toEqual([]);
    const run = { id: 'r', job: { note: 'é\u0000"' } };
    const pending = { round: 3, cohort: ['a'], entries: { 0: 'x' }, charges: 1 };
    await store.saveRun({ id: 'earlier' });
    await store.saveRun(run);
    await store.saveOpenRound({ ...pending, round: 1 }, [member('a')]);
    await store.commit(checkpointOf(1), [member('b')]);
    expect(await store.openRound()).toBeUndefined();
    await store.commit(checkpointOf(2), [member('a', '2-x')]);
    await store.saveOpenRound(pending, []);

    const { store: again } = await open();
    const { schema: _, stateDigest: __, ...summary } = checkpointOf(2);
    expect(await again.run()).toEqual(run);
    expect(await again.checkpoint()).toEqual(checkpointOf(2));
    expect(await again.openRound()).toEqual(pending);
    expect(await again.history(1)).toEqual([summary]);
    expect(new Set(await again.members())).toEqual(new Set([member('a', '2-x'), member('b')]));
    expect(await again.history()).toHaveLength(2);
  });

  test('a run can drop rounds and members, or all that came before its first commit', async () => {
    const open = await fresh();
    const { store } = await open();
    await store.saveOpenRound({ round: 1 }, [member('discarded')]);
    await store.discard();
    expect(await store.openRound()).toBeUndefined();
    const kept = { ...member('a'), data: { rows: 3, id: 'x' }, absentSinceRound: 2 };
    for (const round of [1, 2, 3]) await store.commit(checkpointOf(round), [kept, member('b')]);
    await store.prune({ rounds: [1, 2], members: ['b'] });
    const { store: again } = await open();
    expect((await again.history()).map(({ round }) => round)).toEqual([3]);
    expect(await again.members()).toEqual([kept]);
  });

  test('a commit that fails leaves nothing of itself', async () => {
    const open = await fresh();
    const { store } = await open();
    await store.commit(checkpointOf(1), []);
    await expect(store.commit(checkpointOf(2), [member('a'), member(null)])).rejects.toThrow(/not.null/i);
    const { store: again } = await open();
    expect((await again.checkpoint()).round).toBe(1);
    expect(await again.history()).toHaveLength(1);
    expect(await again.members()).toEqual([]);
  });

  test('a server keeps its invitations and jobs, and its sites in the order in which they were last saved', async () => {
    const open = await fresh();
    const { server } = await open();
    await server.saveAccess([{ id: 'i', usesLeft: 2 }], [{ publicKey: 'z' }, { publicKey: 'y' }]);
    await server.saveAccess([{ id: 'i', usesLeft: 1 }], [{ publicKey: 'z', revoked: true }]);
    for (const state of ['queued', 'finished']) await server.saveJob({ name: 'j', state });
    const { server: again } = await open();
    expect(await again.invitations()).toEqual([{ id: 'i', usesLeft: 1 }]);
    expect(await again.sites()).toEqual([{ publicKey: 'y' }, { publicKey: 'z', revoked: true }]);
    expect(await again.jobs()).toEqual([{ name: 'j', state: 'finished' }]);
  });

  test('blobs are named by their content, and all but those that are kept can be dropped', async () => {
    const open = await fresh();
    const { blobs } = await open();
    const large = Uint8Array.from(range(9_000_000), (i) => i % 251);
    const kept = await blobs.put(large);
    const dropped = await blobs.put(bytesOf('old'));
    const { blobs: again } = await open();
    expect(kept).toEqual(sha256Sync(large));
    expect(new Uint8Array(await again.get(dropped))).toEqual(bytesOf('old'));
    await again.keepOnly([kept]);
    expect(sha256Sync(await again.get(kept))).toBe(kept);
    await expect(again.get(dropped)).rejects.toThrow('is missing. Restore it');
  });
}
