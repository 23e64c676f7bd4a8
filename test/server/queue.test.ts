import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { callAdmin } from '../../server/access/admin-client.js';
import { readReportFile } from '../../server/report/report-file.js';
import { readStatus } from '../../server/storage/run-folder.js';
import { serve } from '../support/federation.js';
import { startFileSite } from '../support/file-site.js';
import { scratch } from '../support/files.js';
import { startTestQueue } from '../support/queue.js';

const job = {
  rounds: 3,
  model: 'linear',
  clients: { count: 2, quorum: 1, deadlineSeconds: 0.5 },
  schedule: { graceSeconds: 0 },
};

const startQueue = (out, listen) => startTestQueue(job, { out, listen });

test('a job that every site declines fails with their names and reasons, and the next one runs', async () => {
  const queue = await startQueue();
  const invitation = await queue.invite(2);
  const sites = [
    startFileSite(invitation, 'north', { policy: { methods: ['fedavg'] } }),
    startFileSite(invitation, 'south', { policy: { methods: ['fedavg', 'scaffold'], forbid: ['records'] } }),
  ];
  await Promise.all(sites.map((site) => site.sees({ event: 'idle' })));
  await queue.submit('unwanted', { method: 'fedprox', clients: { count: 1 } });
  await queue.submit('wanted');
  const { reason } = await queue.sees({ event: 'failed', job: 'unwanted' });
  expect(reason).toMatch(/(north, south|south, north) declined: its policy does not allow it: "fedprox" is not among/);
  await queue.sees({ event: 'finished', job: 'wanted' });
});

test('a finished job that is submitted again with fewer rounds, or changed, is refused and stays finished', async () => {
  const queue = await startQueue();
  for (const name of ['north', 'south']) startFileSite(queue.address, name);
  await queue.submit('job');
  await queue.sees({ event: 'finished' });
  await expect(queue.submit('job', { rounds: 2 })).rejects.toThrow(
    'already has 3 rounds, so rounds cannot be 2. Submit it under another --name',
  );
  await expect(queue.submit('job', { seed: 2 })).rejects.toThrow('seed is 1 there, and 2 here');
  expect(await queue.list()).toMatchObject([{ state: 'finished', round: 3, rounds: 3 }]);
  await queue.submit('job', { rounds: 4 });
  await queue.sees({ event: 'finished' }, 2);
});

/** A site that stops as soon as its first reply is accepted. */
async function joinBriefly(address) {
  const site = startFileSite(address, 'south', {
    onEvent: ({ event }) => event === 'accepted' && site.kill(),
  });
  await site.done.catch(() => {});
  return site.state;
}

test('a site that was away when a queued job ended gets its model, also after a restart, and a stranger does not', async () => {
  const first = await startQueue();
  startFileSite(first.address, 'north');
  await first.submit('job');
  const state = await joinBriefly(first.address);
  const { finished } = await first.sees({ event: 'finished' });
  await first.close();

  const second = await startQueue(first.out);
  const { modelPath } = await startFileSite(second.address, 'south', { state }).sees({ event: 'missed-end' });
  expect(readFileSync(modelPath)).toEqual(readFileSync(finished.modelPath));

  const lastRun = readFileSync(join(state, 'last-run.json'), 'utf8').replace('true', 'false');
  const stranger = startFileSite(second.address, 'west', { state: scratch({ 'last-run.json': lastRun }) });
  await stranger.sees({ event: 'idle' });
  expect(stranger.matching({ event: 'missed-end' })).toEqual([]);
});

test('a server with one job lingers until a site that was away has its model', async () => {
  const server = await serve({ ...job, schedule: { graceSeconds: 0, lingerSeconds: 3600 } });
  const north = startFileSite(server.address, 'north');
  const state = await joinBriefly(server.address);
  const drained = server.drain();
  await north.done;
  const { modelPath } = await startFileSite(server.address, 'south', { state }).sees({ event: 'done' });
  expect(readFileSync(modelPath)).toEqual(readFileSync((await server.finished).modelPath));
  await drained;
});

test('the members of an endless job get its last model when it is cancelled', async () => {
  const queue = await startQueue();
  const site = startFileSite(queue.address, 'north');
  await queue.submit('job', { rounds: 'forever', clients: { count: 1 }, schedule: { intervalSeconds: 3600 } });
  await queue.sees({ event: 'round' });
  await callAdmin(queue.out, 'CancelJob', {});
  const { modelPath } = await site.sees({ event: 'missed-end' });
  const folder = join(queue.out, 'jobs', 'job');
  expect(readFileSync(modelPath)).toEqual(readFileSync(join(folder, 'model.safetensors')));
  expect((await readReportFile(folder)).state).toBe('cancelled');
  expect((await readStatus(folder)).state).toBe('cancelled');
});
