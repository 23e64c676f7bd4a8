import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readPolicyFile } from '../../client/node/policy-file.js';
import { folderStorage } from '../../client/node/state-folder.js';
import { policySchema, SitePolicy } from '../../client/policy/policy.js';
import { openSpendingStore } from '../../client/state/storage.js';
import { createReadOptions } from '../../datasets/read-options.js';
import { computeStatistics } from '../../datasets/statistics.js';
import { fruitData, serve, tally } from '../support/federation.js';
import { fruitCsv, scratch } from '../support/files.js';
import { wiretap } from '../support/methods.js';
import { riddleJob, riddlesOf } from '../support/riddles.js';

const createPolicy = (rules, folder = scratch()) =>
  new SitePolicy(policySchema.parse(rules), openSpendingStore(folderStorage(folder)));
const server = { data: join(scratch({ 'public.csv': fruitCsv(30, 9) }), 'public.csv') };
const secureJob = { clients: { count: 3 }, privacy: { secureAggregation: true } };

test.each([
  [{ methods: ['scaffold'] }, {}, '"fedavg" is not among its methods'],
  [{ forbid: ['statistics'] }, {}, 'it forbids statistics'],
  [{ forbid: ['tensors'] }, { server, privacy: { dp: true } }, 'it forbids tensors, which "train" sends as "delta"'],
  [{ forbid: ['text'] }, riddleJob('hacpo', 1), 'it forbids text, which "rollout" sends as "rollouts"'],
  [{ requireSecureAggregation: true }, {}, 'it requires secure aggregation'],
  [{ requireSecureAggregation: true }, { ...riddleJob('hacpo', 3), ...secureJob }, 'which does not cover "rollout"'],
  [{ budget: { epsilon: 8 } }, {}, 'it requires differential privacy'],
  [
    { budget: { epsilon: 8 } },
    { server, privacy: { dp: { epsilon: 9 } } },
    'can spend epsilon 9, and its budget has 8 left',
  ],
  [{ budget: { epsilon: 8 } }, { server, privacy: { dp: { epsilon: 1, delta: 0.01 } } }, 'can spend delta 0.01'],
])('a site with the policy %j declines, says why, and has sent nothing', async (rules, job, why) => {
  const run = await serve({ clients: { count: 1 }, ...job });
  const traffic = [];
  const site = run.client('a', {
    policy: createPolicy(rules),
    wrap: wiretap(traffic),
    ...(job.public && { data: riddlesOf('x') }),
  });
  await expect(site.done).rejects.toMatchObject({ code: 'input', message: expect.stringContaining(why) });
  expect((await run.sees({ event: 'declined' })).reason).toContain(why);
  expect(traffic.filter(({ up }) => up)).toEqual([]);
});

test('a privacy budget is for all jobs together, across restarts', async () => {
  const folder = scratch();
  const joinRun = async (epsilon) => {
    const run = await serve({ rounds: 2, clients: { count: 1 }, server, privacy: { dp: { epsilon } } });
    return run.client('a', { policy: createPolicy({ budget: { epsilon: 8 }, forbid: ['statistics'] }, folder) }).done;
  };
  await joinRun(5);
  await expect(joinRun(4)).rejects.toThrow('its budget has 3 left');
  await expect(joinRun(3)).resolves.toHaveProperty('runId');
});

/** A `wrap` in which the server's job is not what an honest one sends. */
const withAlteredJob = (change) => (transport) => ({
  ...transport,
  async getJob(request) {
    const offer = await transport.getJob(request);
    return { ...offer, jobJson: JSON.stringify({ ...JSON.parse(offer.jobJson), ...change }) };
  },
});

test('a job cannot make a client load code, or hand it a path', async () => {
  const folder = scratch({ 'code.mjs': 'globalThis.loadedByJob = true;' });
  const run = await serve({ rounds: 1, clients: { count: 1 } });
  const code = join(folder, 'code.mjs');
  for (const change of [{ method: code }, { method: `../../../${code}` }, { verifier: code }, { plugins: [code] }])
    await expect(run.client('a', { wrap: withAlteredJob(change) }).done).rejects.toThrow("cannot run the server's job");
  expect(globalThis.loadedByJob).toBeUndefined();

  const paths = { data: { path: folder }, model: { name: 'auto', from: folder }, server: { data: folder } };
  const { instance } = await run.client('a', { wrap: withAlteredJob(paths) }).done;
  expect(JSON.stringify(instance.job)).not.toContain(folder);
});

test('a client masks because its job says so, whatever the server expects', async () => {
  const run = await serve({ rounds: 1, clients: { count: 1 } }, { method: tally() });
  const traffic = [];
  // The client holds its statistics back too, and this server cannot start without them.
  const descriptionJson = JSON.stringify(computeStatistics(fruitData('a'), createReadOptions()));
  const withDescription = (transport) => ({
    ...transport,
    join: (request) => transport.join({ ...request, descriptionJson }),
  });
  run.client('a', { wrap: (transport) => wiretap(traffic)(withAlteredJob(secureJob)(withDescription(transport))) });
  await expect(run.finished).rejects.toThrow('"sums" must hold tensors');
  expect(traffic[0].up).not.toHaveProperty('statistics');
  expect(traffic.at(-1).up).toEqual({ values: {}, weight: 1 });
});

test.each([
  ['methods: [fedavg]\nforbids: [text]', 'line 2: forbids: unknown key. Did you mean "forbid"'],
  ['forbid: [txt]', 'line 1: forbid.0: "txt" is not known'],
  ['budget:', 'line 1: budget: it must be a set of keys'],
  ['', 'a policy is a set of keys'],
])('the policy file %j is refused', async (text, why) => {
  await expect(readPolicyFile(join(scratch({ 'policy.yaml': text }), 'policy.yaml'))).rejects.toThrow(why);
});
