import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { copyFixture, expectReleaseWeights, readJson, runCommand } from '../compatibility/release-fixtures.js';
import { covey, sets, simulated, start } from '../support/cli.js';

/** Each stored run was stopped after round 2 of 4. */
const REMAINING_ROUNDS = [3, 4];
const CPU_JSON = ['--backend', 'cpu', '--json'];

const roundsIn = (events) => events.filter(({ event }) => event === 'round');
const roundNumbersIn = (events) => roundsIn(events).map(({ round }) => round);

async function startServer(cwd: string, ...args: string[]) {
  const server = start(['server', ...args, '--listen', '127.0.0.1:0', ...CPU_JSON], { cwd });
  const [, address] = await server.sees(/Listening on (\S+)\. /);
  return { address, exited: server.exited };
}

const runSite = (cwd: string, invitation: string, name: string, ...flags: string[]) =>
  covey(['client', invitation, '--name', name, '--data', `${name}.csv`, '--state', name, ...flags, ...CPU_JSON], {
    cwd,
  });

/** Runs the stored server and its two stored sites to the end, and returns the server's JSON records. */
async function resumeWithSites(folder: string, ...siteFlags: string[]) {
  const server = await startServer(folder, 'job.json', '--out', 'run');
  const sites = ['north', 'south'].map(async (name) => {
    const { status, stderr } = await runSite(folder, server.address, name, ...siteFlags);
    expect(status, stderr).toBe(0);
  });
  await Promise.all(sites);
  const { status, stderr, events } = await server.exited;
  expect(status, stderr).toBe(0);
  return events;
}

describe('a run that release 0.1.0 stopped midway', () => {
  test('covey status reports how far it got', async () => {
    const [status] = await runCommand(copyFixture('server-fedavg'), 'status', 'run');

    expect(status.state).toBe('interrupted');
    expect(status.method).toBe('fedavg');
    expect(status.round).toBe(2);
    expect(status.rounds).toBe(4);
  });

  test.each(['server-fedavg', 'server-scaffold'])(
    "%s resumes with its sites to the release's weights",
    async (name) => {
      const folder = copyFixture(name);

      const events = await resumeWithSites(folder);

      expect(roundNumbersIn(events)).toEqual(REMAINING_ROUNDS);
      expectReleaseWeights(folder, 'run/model.safetensors');
    },
  );

  test.each(['simulation-scaffold', 'simulation-fedavg-explore', 'simulation-rollout-scheduler', 'simulation-t-mkr'])(
    "%s resumes to the release's weights",
    async (name) => {
      const folder = copyFixture(name);

      const { events } = await simulated(folder, 'job.json', '--out', 'run');

      expect(roundNumbersIn(events)).toEqual(REMAINING_ROUNDS);
      expectReleaseWeights(folder, 'run/model.safetensors');
    },
  );
});

describe('the privacy budget that was spent under release 0.1.0', () => {
  test('a resumed run keeps its noise, adds to its stored epsilon, and does not charge a site twice', async () => {
    const folder = copyFixture('server-dp');
    const ledgerBefore = readJson(folder, 'north', 'privacy-spent.json');

    const events = await resumeWithSites(folder, '--policy', 'policy.json');

    expect(roundNumbersIn(events)).toEqual(REMAINING_ROUNDS);
    const { metrics } = roundsIn(events).at(-1);
    expect(metrics.noiseMultiplier).toBe(readJson(folder, 'expected.json').metrics.noiseMultiplier);
    // The closed form for all four rounds at that noise. The release's looser bound was 6.
    expect(metrics.epsilon).toBeCloseTo(5.5425, 2);
    const [runId] = Object.keys(ledgerBefore.runs);
    expect(readJson(folder, 'north', 'privacy-spent.json').runs).toEqual({
      [runId]: expect.objectContaining({
        epsilon: expect.closeTo(6, 4),
        delta: 1e-5,
        answered: [expect.objectContaining({ count: 4 })],
      }),
    });
  });

  test('a site that has spent 6 of its epsilon of 10 declines a new job that costs 5', async () => {
    const folder = copyFixture('server-dp');
    const settings = sets({ 'privacy.dp.epsilon': 5, clients: { count: 1, quorum: 1 } });
    const server = await startServer(folder, 'job.json', '--out', 'new-run', ...settings);

    const site = await runSite(folder, server.address, 'north', '--policy', 'policy.json');

    expect(site.status).toBe(2);
    expect(site.stderr).toContain('its budget has 4 left');
  });
});

describe("a queue server's folder from release 0.1.0", () => {
  const startQueue = (folder: string) => startServer(folder, '--out', 'server', '--invite-only');

  test('the server lists its stored jobs and its enrolled site', async () => {
    const folder = copyFixture('queue');
    await startQueue(folder);

    const jobs = await runCommand(folder, 'status', '--server', 'server');
    const sites = await runCommand(folder, 'sites', '--server', 'server');

    expect(jobs).toHaveLength(2);
    expect(jobs[0]).toMatchObject({ name: 'finished-job', state: 'finished', round: 2 });
    expect(jobs[1]).toMatchObject({ name: 'waiting-job', state: 'running', round: 0 });
    expect(sites).toHaveLength(1);
    expect(sites[0]).toMatchObject({ name: 'north', revoked: false });
  });

  test("the enrolled site signs in with its old invitation, and the waiting job ends at the release's weights", async () => {
    const folder = copyFixture('queue');
    const server = await startQueue(folder);
    // Only the port is new. The invitation still pins the stored certificate.
    const stored = readFileSync(join(folder, 'invitation.txt'), 'utf8').trim();
    const invitation = stored.replace(/127\.0\.0\.1:\d+/, server.address);

    const site = await runSite(folder, invitation, 'north', '--once');

    expect(site.status, site.stderr).toBe(0);
    expectReleaseWeights(folder, 'server/jobs/waiting-job/model.safetensors');
  });
});
