import { copyFileSync, cpSync, readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'libsql';
import { describe, expect, test } from 'vitest';
import { openAccessRecords } from '../../server/access/open-access-stores.js';
import { createMemoryRunStorage } from '../../server/storage/memory-stores.js';
import { checkRunHasModel } from '../../server/storage/run-files.js';
import { openRunFolder } from '../../server/storage/run-folder.js';
import { openDatabase } from '../../server/storage/sqlite-database.js';
import { openSqliteRunStore } from '../../server/storage/sqlite-run-store.js';
import { readStatistics } from '../../server/storage/statistics-file.js';
import { DisposerStack } from '../../shared/async/disposer-stack.js';
import { copyFixture } from '../compatibility/release-fixtures.js';
import { keptBy, serve, tally } from '../support/federation.js';
import { scratch, snapshot } from '../support/files.js';
import { checkpointOf } from '../support/stores.js';

/** Flips a bit at the first place where a file holds `text`. */
function flipBitIn(path: string, text: string) {
  const bytes = readFileSync(path);
  expect(bytes.includes(text)).toBe(true);
  bytes[bytes.indexOf(text) + text.length - 1] ^= 1;
  writeFileSync(path, bytes);
}

describe('a finished run', () => {
  const job = { rounds: 1, clients: { count: 1 } };
  let finishedFolder: string | undefined;

  async function copyFinishedRun() {
    if (!finishedFolder) {
      finishedFolder = scratch();
      const server = await serve(job, { method: tally(), out: finishedFolder });
      await server.client('a').done;
      await server.close();
    }
    const out = scratch();
    cpSync(finishedFolder, out, { recursive: true });
    return out;
  }

  const database = (out: string) => join(out, 'run.sqlite');
  const blob = (out: string) => join(out, 'blobs', readdirSync(join(out, 'blobs'))[0]);
  async function flipBitOfStateId(path: string) {
    const [{ stateId }] = await openSqliteRunStore(path).members();
    flipBitIn(path, stateId);
  }
  const replaceWithNewDatabase = (path: string) => {
    rmSync(path);
    return openSqliteRunStore(path).close();
  };

  test.each([
    ['its database is cut to 0 bytes', database, (path) => truncateSync(path, 0), 'is empty'],
    ['its database is cut to 1 byte', database, (path) => truncateSync(path, 1), 'is empty'],
    ['its database is cut to one page', database, (path) => truncateSync(path, 4096), 'is damaged'],
    [
      'its database loses its last byte',
      database,
      (path) => truncateSync(path, readFileSync(path).length - 1),
      'is damaged',
    ],
    ['its database is deleted', database, rmSync, 'is missing'],
    ['its database is replaced by a new one', database, replaceWithNewDatabase, 'holds no round'],
    ['a bit of a record flips', database, (path) => flipBitIn(path, '"round":1'), 'is damaged'],
    ["a bit of a member's state id flips", database, flipBitOfStateId, 'is damaged'],
    ["a bit of a table's definition flips", database, (path) => flipBitIn(path, 'state_id'), 'is damaged'],
    ['a bit of its blob flips', blob, (path) => flipBitIn(path, 'covey'), 'is damaged'],
    ['its blob is deleted', blob, rmSync, 'is missing'],
  ])('is refused when %s, and no file changes', async (_, locate, damage, problem) => {
    const out = await copyFinishedRun();
    const path = locate(out);
    await damage(path);
    const before = snapshot(out);

    const restart = serve({ ...job, rounds: 2 }, { method: tally(), out });

    await expect(restart).rejects.toThrow(`${path} ${problem}`);
    expect(snapshot(out)).toEqual(before);
  });
});

test('a client stops at its damaged state, and the run waits until the file is restored', async () => {
  const clients = { count: 1 };
  const first = await serve({ rounds: 1, clients }, { method: tally() });
  await first.client('a').done;
  await first.close();
  const { out, homes, runId } = first;
  const folder = join(homes, 'a', 'runs', runId);
  const path = join(
    folder,
    readdirSync(folder).find((name) => name.endsWith('.state')),
  );
  const backup = readFileSync(path);
  flipBitIn(path, '[1');
  const server = await serve({ rounds: 2, clients }, { method: tally(), out, homes });

  await expect(server.client('a').done).rejects.toThrow(`${path} is damaged`);

  writeFileSync(path, backup);
  expect(await keptBy(server.client('a'))).toEqual({ rounds: [1, 2] });
});

test('an empty database beside nothing else, as a kill in the first start leaves it, is a new run', async () => {
  const folder = openRunFolder(scratch({ 'run.sqlite': '' }));
  await folder.verify();
  expect(await folder.store.run()).toBeUndefined();
  await folder.close();
});

test('a shared database that has lost a run may not start it again over its model', async () => {
  const folder = openRunFolder(scratch({ 'run.shared': '', 'model.safetensors': 'weights' }), createMemoryRunStorage());
  await expect(folder.verify()).rejects.toThrow('The database holds no round of this run');
  await folder.close();
});

test.each([
  ['empty', (path) => truncateSync(path, 0)],
  ['damaged', (path) => truncateSync(path, 4096)],
  ['missing', rmSync],
])('a server whose own database is %s does not start without its sites and revocations', async (problem, damage) => {
  const folder = join(copyFixture('queue'), 'server');
  const path = join(folder, 'access', 'server.sqlite');
  damage(path);
  const before = snapshot(folder);
  await expect(openAccessRecords(folder, undefined, new DisposerStack())).rejects.toThrow(`${path} is ${problem}`);
  expect(snapshot(folder)).toEqual(before);
});

test('damaged statistics are named', async () => {
  const folder = scratch({ 'statistics.json': '{"format":1,' });
  await expect(readStatistics(folder)).rejects.toThrow(`${join(folder, 'statistics.json')} is damaged`);
});

describe('a database of release 0.1.0, which has a write-ahead log', () => {
  /** The path of a database that is still open, and whose third round is only in its log. */
  function writeAsRelease() {
    const path = join(copyFixture('server-fedavg'), 'run', 'run.sqlite');
    const writer = new Database(path);
    writer.prepare('INSERT INTO rounds VALUES (3, ?)').run(JSON.stringify(checkpointOf(3)));
    return { path, writer };
  }

  function copyAsKilled(path: string) {
    const copy = join(scratch(), 'run.sqlite');
    for (const suffix of ['', '-wal']) copyFileSync(path + suffix, copy + suffix);
    return copy;
  }

  test('keeps the rounds in its log, and becomes one file', async () => {
    const killed = copyAsKilled(writeAsRelease().path);
    await openSqliteRunStore(killed).close();
    const alone = join(scratch(), 'run.sqlite');
    copyFileSync(killed, alone);
    expect(await openSqliteRunStore(alone).history()).toHaveLength(3);
  });

  test('can be read while the release has it open', async () => {
    const { path, writer } = writeAsRelease();
    expect(await openSqliteRunStore(path).history()).toHaveLength(3);
    writer.close();
  });

  test('keeps its log when it has been cut to 0 bytes', () => {
    const killed = copyAsKilled(writeAsRelease().path);
    truncateSync(killed, 0);
    expect(() => openSqliteRunStore(killed)).toThrow('is empty, though "run.sqlite-wal"');
    expect(readFileSync(`${killed}-wal`).length).toBeGreaterThan(0);
  });
});

test('a database asks macOS for a full sync, and needs no shared memory', () => {
  const database = openDatabase(join(scratch(), 'any.sqlite'), ['CREATE TABLE t (a);']);
  expect(database.prepare('PRAGMA fullfsync').all()).toEqual([{ fullfsync: 1 }]);
  expect(database.prepare('PRAGMA journal_mode').all()).toEqual([{ journal_mode: 'persist' }]);
});

test('a run that has committed no round says that it has no model', () => {
  expect(() => checkRunHasModel(scratch({ 'run.sqlite': '', 'metrics.jsonl': '' }))).toThrow(
    'has not committed a round yet',
  );
  expect(() => checkRunHasModel(scratch({ 'run.sqlite': '', 'model.safetensors': 'weights' }))).not.toThrow();
});
