import { join } from 'node:path';
import { expect, test } from 'vitest';
import { covey, sets, start } from '../support/cli.js';
import { fruitCsv, scratch } from '../support/files.js';
import { BLOBS, freshDatabase, postgres, sh } from '../support/services.js';

// Clients keep a model of their own and the server an average, and the quorum is the default 2 of 3.
const files = {
  'job.yaml':
    'rounds: 30\nmethod: scaffold\nmodel: { name: mlp, hidden: [16] }\ndata: { label: fruit }\nclients: { count: 3 }\ntrain: { epochs: 2, batchSize: 8 }',
  ...Object.fromEntries(['north', 'south', 'west'].map((site, i) => [`${site}.csv`, fruitCsv(120, i)])),
};
const ROUND = /"round":5,/;
const LISTENING = /Listening on/;
let nextPort = 7500;

/** One active server, and three sites that know a second address too. */
async function deployment({ shared = true, flags = [] } = {}) {
  const cwd = scratch(files);
  const addresses = [nextPort++, nextPort++].map((port) => `127.0.0.1:${port}`);
  const database = shared && freshDatabase();
  const options = { cwd, env: { XDG_STATE_HOME: join(cwd, 'state') } };
  const serve = (number, { at = database, out = `server-${number}`, more = [] } = {}) =>
    start(
      [
        'server',
        'job.yaml',
        '--out',
        out,
        '--listen',
        addresses[number],
        '--invite-only',
        '--backend',
        'cpu',
        '--json',
        ...(at ? ['--database', at, '--blobs', BLOBS] : []),
        ...flags,
        ...more,
      ],
      options,
    );
  const active = serve(0);
  await active.sees(LISTENING);
  const invitation = (
    await covey(['invite', '--server', 'server-0', '--uses', '3', '--address', addresses.join()], options)
  ).stdout.trim();
  const joinAll = () =>
    ['north', 'south', 'west'].map((site) =>
      start(['client', invitation, '--data', `${site}.csv`, '--name', site, '--backend', 'cpu'], options),
    );
  return { active, serve, database, joinAll };
}

const hashOf = async (server) => {
  const { done, stderr } = await server.exited;
  expect(done, stderr).toBeDefined();
  return done.modelSha256;
};

/** Runs the job to its end with no fault, and checks that every site ends well. */
async function runUndisturbed({ shared }) {
  const { active, joinAll } = await deployment({ shared });
  const sites = joinAll();
  const hash = await hashOf(active);
  for (const { exited } of sites) {
    const { status, stderr } = await exited;
    expect(status, stderr).toBe(0);
  }
  return hash;
}

let sqliteHash = '';
/** What every run here must end with. Whichever test needs it first computes it, so each test can run alone. */
async function getSqliteHash() {
  sqliteHash ||= await runUndisturbed({ shared: false });
  return sqliteHash;
}

test('on PostgreSQL a run ends with the hash that it has on SQLite', async () => {
  expect(await runUndisturbed({ shared: true })).toBe(await getSqliteHash());
});

test.each(['SIGKILL', 'SIGSTOP'])(
  'after %s in mid-round the standby takes over, and ends with that hash',
  async (signal) => {
    const expectedHash = await getSqliteHash();
    const { active, serve, joinAll } = await deployment();
    const standby = serve(1);
    await standby.sees(/Standing by. Another server is active/);
    joinAll();
    await active.sees(ROUND);
    active.signalAll(signal);
    const signalledAt = performance.now();
    await standby.sees(LISTENING);
    console.log(`The standby was serving ${Math.round(performance.now() - signalledAt)} ms after ${signal}.`);
    await standby.sees(/"event":"round"/);
    if (signal === 'SIGSTOP') {
      active.signalAll('SIGCONT');
      await active.sees(/Standing by/);
      // Once the run is over and the lease is free, it finds the same end.
      expect(await hashOf(active)).toBe(expectedHash);
    }
    expect(await hashOf(standby)).toBe(expectedHash);
    const rounds = (await Promise.all([active.exited, standby.exited])).flatMap(({ events }) =>
      events.filter(({ event }) => event === 'round'),
    );
    expect(new Set(rounds.map(({ round }) => round)).size).toEqual(rounds.length);
    expect(new Set(rounds.map(({ clients }) => clients))).toEqual(new Set([3]));
  },
);

test('so does a server whose PostgreSQL crashes and comes back', async () => {
  const expectedHash = await getSqliteHash();
  const { active, joinAll } = await deployment();
  joinAll();
  await active.sees(ROUND);
  postgres('stop', '--mode', 'immediate');
  await active.sees(/Standing by. Cannot use the database/);
  postgres('start');
  expect(await hashOf(active)).toBe(expectedHash);
});

test('a dump that is taken while the server runs restores to a run that goes on, and another job is refused there', async () => {
  const { active, serve, database, joinAll } = await deployment({
    flags: ['--keep-blobs', '1h', ...sets({ method: 'fedavg' })],
  });
  const dump = join(scratch(), 'covey.dump');
  const restored = freshDatabase();
  const sites = joinAll();
  await active.sees(ROUND);
  for (const site of sites) site.signalAll('SIGSTOP');
  sh('pg_dump', '--format', 'custom', '--file', dump, database);
  for (const site of sites) site.signalAll('SIGCONT');
  const [whole] = await Promise.all([hashOf(active), ...sites.map(({ exited }) => exited)]);

  sh('pg_restore', '--dbname', restored, dump);
  const refused = await serve(1, { at: restored, out: 'other', more: sets({ seed: 2 }) }).exited;
  expect(refused).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(/The database \S+ holds a different run: seed/),
  });
  const again = serve(1, { at: restored });
  joinAll();
  expect(await hashOf(again)).toBe(whole);
  expect((await again.exited).events.find(({ event }) => event === 'round').round).toBeGreaterThan(5);
});

test('a queue, and the admin token, pass to the standby too', async () => {
  const cwd = scratch(files);
  const database = freshDatabase();
  const serve = (out) =>
    start(
      [
        'server',
        '--out',
        out,
        '--listen',
        '127.0.0.1:7600',
        '--database',
        database,
        '--blobs',
        BLOBS,
        '--lease',
        '2s',
        '--backend',
        'cpu',
      ],
      { cwd },
    );
  const first = serve('first');
  await first.sees(LISTENING);
  await covey(['submit', 'job.yaml', '--server', 'first'], { cwd });
  first.signalAll('SIGKILL');
  await serve('second').sees(/Job job\S+ began/);
  expect((await covey(['status', '--server', 'first', '--json'], { cwd })).events).toMatchObject([
    { state: 'running' },
  ]);
});
