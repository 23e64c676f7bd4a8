import { expect, test } from 'vitest';
import { covey } from '../support/cli.js';
import { SITES, startDeployment } from '../support/deployment.js';

test('killing the server and a client, and repeating their commands, gives the same model', async () => {
  const settings = { rounds: 40, 'clients.quorum': 3, 'server.data': 'test.csv' };
  const undisturbed = await startDeployment(settings);
  for (const site of SITES) undisturbed.client(site, '--name', site);

  const { server, client, restartServer } = await startDeployment(settings);
  const [north] = SITES.map((site) => client(site, '--name', site));
  await server.sees(/"round":3,/);
  for (const victim of [server, north]) victim.signalAll('SIGKILL');
  expect((await server.exited).done).toBeUndefined();
  expect((await north.exited).done).toBeUndefined();
  const restarted = restartServer();
  await restarted.sees(/waiting for 1 more client. Missing: north\./);
  client('north', '--name', 'north');
  expect((await restarted.exited).done.modelSha256).toBe((await undisturbed.server.exited).done.modelSha256);
});

test('a frozen client is left out at the deadline, and trains again when it wakes', async () => {
  const { server, client } = await startDeployment({ rounds: 100_000, 'clients.deadlineSeconds': 1 });
  const [north] = SITES.map((site) => client(site));
  await server.sees(/"clients":3/);
  north.signalAll('SIGSTOP');
  await server.sees(/"clients":2.*\n.*"clients":2/);
  north.signalAll('SIGCONT');
  const [, lastWithout, firstWith] = await server.sees(/^(.*"clients":2.*)\n(.*"clients":3.*)\n/m);
  expect(JSON.parse(firstWith).round).toBe(JSON.parse(lastWithout).round + 1);
});

test('the server explains a bad address, and a port in use', async () => {
  const { cwd, address } = await startDeployment();
  const listen = (where) => covey(['server', 'job.yaml', '--out', 'other', '--listen', where], { cwd });
  expect(await listen('nowhere')).toMatchObject({ status: 2, stderr: expect.stringContaining('is not an address') });
  expect(await listen(address)).toMatchObject({ status: 2, stderr: expect.stringContaining('the port is in use') });
});
