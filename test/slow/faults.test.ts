import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { toJsonLines } from '../../datasets/formats/json.js';
import { sha256Sync } from '../../shared/node/hash.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { start } from '../support/cli.js';
import { fruitCsv, scratch } from '../support/files.js';
import { brief } from '../support/methods.js';
import { proxy } from '../support/proxy.js';
import { riddleJob, riddles } from '../support/riddles.js';

/** Over the four methods together. */
const FAULTS = Number(process.env.COVEY_FAULTS ?? (process.env.CI ? 16 : 200));
const ROUNDS = 16;
/** A client that is killed after the end has no server to come back to. */
const LAST_DISTURBED = ROUNDS - 3;

const sites = ['a', 'b', 'c'];
const tables = Object.fromEntries(sites.map((site) => [`${site}.csv`, fruitCsv(80, site)]));
const texts = Object.fromEntries(
  sites.map((site, i) => [`${site}.jsonl`, toJsonLines(riddles('x'.repeat(i + 1), 10))]),
);
const mlp = { model: { name: 'mlp', hidden: [32, 32], dropout: 0.1 }, train: { batchSize: 8 } };
const jobs = {
  fedavg: { method: 'fedavg', ...mlp },
  scaffold: { method: 'scaffold', ...mlp },
  fedpdm: { method: { name: 'fedpdm', ...brief.fedpdm }, ...mlp },
  hacpo: riddleJob('hacpo', 3),
};

/**
 * Runs a job as four processes, with a proxy between them. Gives the hash of all their models, and the faults that it
 * caused.
 */
async function deploy(job, most = 0, random = undefined) {
  const data = job.public ? texts : tables;
  const cwd = scratch({
    ...data,
    'job.yaml': JSON.stringify({ ...job, rounds: ROUNDS, clients: { count: 3, quorum: 3 } }),
  });
  const flags = ['--backend', 'cpu', '--json'];
  const serve = (listen) => start(['server', 'job.yaml', '--out', 'run', '--listen', listen, ...flags], { cwd });
  const running = { server: serve('127.0.0.1:0') };
  const [, address] = await running.server.sees(/Listening on (\S+)\. /);
  const wire = await proxy(address);
  const launch = (name) =>
    name === 'server'
      ? serve(address)
      : start(
          [
            'client',
            wire.address,
            '--data',
            Object.keys(data)[sites.indexOf(name)],
            '--name',
            name,
            '--state',
            name,
            ...flags,
          ],
          { cwd },
        );
  for (const site of sites) running[site] = launch(site);

  const faults = [];
  let last = { round: 0, seconds: 0 };
  const progress = () => {
    const line = running.server.output.stdout
      .split('\n')
      .slice(0, -1)
      .findLast((each) => each.includes('"event":"round"'));
    last = line ? JSON.parse(line) : last;
    return last.round;
  };
  while (faults.length < most) {
    // The delay picks the moment; any moment must do. Most fall within a round, and the rest while a process is starting.
    const inRound = random.uniform() < 0.8;
    const before = progress();
    if (inRound) await running.server.sees(new RegExp(`"round":(${before + 1}|${before + 2}),.*\n`));
    await delay(random.uniform() * (inRound ? Math.min(progress() && 1000 * last.seconds, 300) : 1500));
    if (progress() > LAST_DISTURBED) break;
    const victim = ['server', 'wire', sites[random.below(3)]][random.below(3)];
    faults.push(victim);
    if (victim === 'wire') wire.cut();
    else {
      running[victim].signalAll('SIGKILL');
      expect((await running[victim].exited).signal).toBe('SIGKILL');
      progress();
      running[victim] = launch(victim);
    }
  }

  const [server, ...clients] = await Promise.all(['server', ...sites].map((name) => running[name].exited));
  for (const { status, stderr } of [server, ...clients]) expect(status, `${stderr}after ${faults}`).toBe(0);
  const models = clients.map(({ done }) => sha256Sync(readFileSync(join(cwd, done.modelPath))));
  return { hash: sha256Sync(String([server.done.modelSha256, ...models])), faults };
}

test.each(Object.keys(jobs))(
  'under %s, kills and cuts at random points leave every model as in an undisturbed run',
  async (name) => {
    const { hash } = await deploy(jobs[name]);
    let left = FAULTS / 4;
    for (let run = 0; left > 0; run++) {
      // A secure sum gives the same bits, so every other run has one.
      const privacy = { secureAggregation: name !== 'fedpdm' && run % 2 === 0 };
      const disturbed = await deploy({ ...jobs[name], privacy }, left, new SeededRandom(name, run));
      expect(disturbed.hash, `run ${run}, after ${disturbed.faults}`).toBe(hash);
      left -= disturbed.faults.length;
    }
  },
);
