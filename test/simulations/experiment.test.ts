import { join } from 'node:path';
import { expect, test } from 'vitest';
import { loadExperiment, parseTrialSettings } from '../../experiments/src/experiment.js';
import { resolveTrialJob } from '../../experiments/src/verifiers/index.js';
import { resolveJob } from '../../jobs/resolve.js';
import { packagePath } from '../../shared/node/files.js';
import { loadPopulation } from '../../simulations/client-datasets.js';
import { listTrials } from '../../simulations/experiments/design.js';
import { filesUnder, scratch } from '../support/files.js';

/** Resolving such a job as a trial does would download the encoder's settings. */
const namesEncoder = (job) => JSON.stringify(job).includes('"name":"encoder"');

test.each(filesUnder(packagePath('experiments')).filter((file) => file.endsWith('.yaml')))(
  'every job of %s is valid',
  async (file) => {
    const experiment = await loadExperiment(file.replace('.yaml', ''));
    for (const { job } of [
      ...listTrials(experiment).map(({ settings }) => parseTrialSettings(settings)),
      ...Object.values(experiment.starts).map((keys) => parseTrialSettings([keys])),
    ])
      await expect(namesEncoder(job) ? resolveJob(job) : resolveTrialJob(job)).resolves.toBeDefined();
  },
);

test('validation rows are neither training rows nor test rows, and clients can hold out their own', async () => {
  const path = join(
    scratch({ 'rows.csv': `x,y\n${Array.from({ length: 100 }, (_, i) => `${i},row${i}\n`).join('')}` }),
    'rows.csv',
  );
  const load = async (on) =>
    loadPopulation((await resolveJob({ data: { path, trainRows: 50 }, clients: { count: 2 }, evaluate: { on } })).job);
  const { whole, spare } = await load('validation');
  const tested = await load('shared');
  const own = await load('own');
  expect(whole.train.labels).toHaveLength(50);
  expect(spare.labels).toHaveLength(14);
  expect(whole.test.labels).toHaveLength(16);
  expect(tested.whole.test.labels).toHaveLength(20);
  const allLabels = [whole.train, spare, whole.test, tested.whole.test].flatMap(({ labels }) => labels);
  expect(new Set(allLabels).size).toBe(100);
  expect(own.whole.test).toBeUndefined();
  expect(own.clients.size).toBe(2);
  for (const { train, test } of own.clients.values()) {
    expect(train.labels).toHaveLength(20);
    expect(test.labels).toHaveLength(5);
  }
});
