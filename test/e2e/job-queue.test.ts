import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { packagePath } from '../../shared/node/files.js';
import { covey, sets, start } from '../support/cli.js';
import { fruitCsv, scratch } from '../support/files.js';

const files = {
  'job.yaml': 'rounds: 2\nmodel: linear\nclients: { count: 2, quorum: 2 }',
  'north.csv': fruitCsv(60, 1),
  'south.csv': fruitCsv(60, 2),
  'policy.yaml': 'methods: [fedavg, scaffold]',
};

test('a server outlives its jobs and its own restart, and enrolled sites serve one job after another', async () => {
  const cwd = scratch(files);
  const options = { cwd, env: { XDG_STATE_HOME: join(cwd, 'state') } };
  const serve = (listen) =>
    start(['server', '--out', 'hub', '--listen', listen, '--invite-only', '--backend', 'cpu'], options);
  const admin = (...args) => covey([...args, '--json'], options);
  const submit = (name, settings, ...flags) => admin('submit', 'job.yaml', '--name', name, ...sets(settings), ...flags);

  const first = serve('127.0.0.1:0');
  const [, address] = await first.sees(/Listening on (\S+)\. /);
  const invitation = (await covey(['invite', '--uses', '2'], options)).stdout.trim();
  const [north, south] = ['north', 'south'].map((name) =>
    start(
      ['client', invitation, '--data', `${name}.csv`, '--name', name, '--policy', 'policy.yaml', '--backend', 'cpu'],
      options,
    ),
  );

  await submit('unwanted', { method: 'fedprox', 'schedule.graceSeconds': 3600 });
  await Promise.all([submit('long', { rounds: 100_000 }), first.sees(/(declined the job.*fedprox[\s\S]*){2}/)]);
  expect((await admin('status')).events).toMatchObject([
    { name: 'unwanted', state: 'running', note: expect.stringContaining('declined') },
    { name: 'long', state: 'queued' },
  ]);
  await admin('cancel');
  await first.sees(/round 2\/100000/);
  first.signalAll('SIGKILL');
  await first.exited;
  expect(await admin('status', 'hub')).toMatchObject({ status: 1, stderr: expect.stringContaining('Is it running?') });

  const second = serve(address);
  await second.sees(/Resuming after round[\s\S]*round \d+\/100000/);
  await admin('cancel', 'long');
  expect(await submit('broken', { 'server.data': 'absent.csv' }, '--wait')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining(join(cwd, 'absent.csv')),
  });
  expect((await submit('last', { method: 'scaffold' }, '--wait')).events.at(-1)).toMatchObject({
    state: 'finished',
    round: 2,
  });
  expect(existsSync(join(cwd, 'hub', 'jobs', 'last', 'model.safetensors'))).toBe(true);
  const { events: jobs } = await admin('status');
  expect(jobs).toMatchObject([
    { name: 'unwanted', state: 'cancelled', round: 0 },
    { name: 'long', state: 'cancelled' },
    { name: 'broken', state: 'failed', round: 0 },
    { name: 'last', state: 'finished', round: 2 },
  ]);
  expect(jobs[1].round).toBeGreaterThan(1);

  await north.sees(/The run has finished/);
  await admin('revoke', 'north');
  const { events: sites } = await admin('sites');
  expect(Object.fromEntries(sites.map(({ name, revoked }) => [name, revoked]))).toEqual({ north: true, south: false });
  for (const each of [second, north, south]) each.signalAll('SIGKILL');
  const token = invitation.split('/').at(-1);
  for (const { exited } of [first, second, north, south]) expect(JSON.stringify(await exited)).not.toContain(token);
});

test('explain gives each field that can leave, its size, and what protects it', async () => {
  const explain = async (job, settings, ...flags) =>
    covey(['explain', job, '--json', ...sets(settings), ...flags], { cwd: scratch(files) });
  const [secure, noised, declined] = await Promise.all([
    explain('job.yaml', { 'clients.count': 10, 'privacy.secureAggregation': true }, '--data', 'north.csv'),
    explain('job.yaml', { 'privacy.dp.epsilon': 8, compression: 'int8' }),
    explain(packagePath('examples', 'hacpo.yaml'), {}, '--policy', 'policy.yaml'),
  ]);
  expect(secure.events[0]).toMatchObject({
    standIn: false,
    statistics: true,
    secureAggregation: { neighbours: 9, threshold: 7 },
  });
  expect(secure.events[0].fields[0]).toMatchObject({
    task: 'train',
    field: 'delta',
    values: 12,
    bytes: 96,
    seen: 'sum',
  });
  expect(noised.events[0]).toMatchObject({ standIn: true, statistics: false, dp: { epsilon: expect.closeTo(8, 3) } });
  expect(noised.events[0].fields.filter(({ seen }) => seen !== 'nothing')).toMatchObject([
    { values: 7850, bytes: 7884, seen: 'own', noised: true },
  ]);
  expect(declined).toMatchObject({ status: 2, stderr: expect.stringContaining('"hacpo" is not among its methods') });
  expect(declined.events[0].fields[0]).toMatchObject({ field: 'rollouts', kind: 'text', seen: 'own' });
});
