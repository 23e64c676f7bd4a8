// A model test of the round loop: the real server, participants and ledgers on a virtual clock. To fit 10,000 schedules
// in CI, key agreement and masks are replaced by stand-ins that hide nothing, and the run writes no output files.
import { createHash } from 'node:crypto';
import { afterEach, expect, test, vi } from 'vitest';
import { SitePolicy } from '../../client/policy/policy.js';
import { resolveCohortRules } from '../../federation/job.js';
import { RoundScheduler } from '../../server/run/round-scheduler.js';
import { range } from '../../shared/math.js';
import { scratch } from '../support/files.js';
import { loadKinds, observer } from '../support/schedule-model/kinds.js';
import { playSchedule } from '../support/schedule-model/play.js';

const SCHEDULES = Number(process.env.SCHEDULES ?? 10_000);
const faults = vi.hoisted(() => ({ opensOnQuorumAlone: false }));

vi.mock('../../federation/secure/masks.js', async (importOriginal) => ({
  ...(await importOriginal()),
  derivePublicKey: (_, secretKey) => secretKey,
  computeSharedSecret: (_, ...keys) => createHash('sha256').update(keys.sort().join()).digest(),
  applyMask: async () => {},
  applyPairMask: async () => {},
}));
// Cohorts and noise come from the schedule's seed, so that a failure can be played again.
vi.mock('../../shared/random/secret.js', async (importOriginal) => ({
  SecretRandom: class extends (await importOriginal()).SecretRandom {
    uniform = () => observer.world.secretRandom.uniform() || Number.MIN_VALUE;
  },
}));
// Web Crypto goes through the thread pool, which takes longer than the hash.
vi.mock('../../shared/digest.js', async (importOriginal) => ({
  ...(await importOriginal()),
  sha256: async (content) => createHash('sha256').update(content).digest('hex'),
}));
vi.mock('../../server/monitoring/output-files.js', () => ({
  rewriteMetrics() {},
  appendMetrics() {},
  async writeReport() {},
}));
vi.mock('../../server/storage/statistics-file.js', async (importOriginal) => ({
  ...(await importOriginal()),
  writeStatistics() {},
}));
vi.mock('../../server/run/inputs.js', async (importOriginal) => {
  const { readRunInputs } = await importOriginal();
  const getKind = () => observer.world?.kind;
  return {
    readRunInputs: (job, ...rest) => (getKind()?.resolved === job ? getKind().inputs : readRunInputs(job, ...rest)),
  };
});
vi.mock('../../server/rounds/cohort.js', async (importOriginal) => {
  const original = await importOriginal();
  return {
    ...original,
    countMinimumCandidates: (job, accountant) =>
      faults.opensOnQuorumAlone ? resolveCohortRules(job).quorum : original.countMinimumCandidates(job, accountant),
  };
});

afterEach(() => {
  vi.restoreAllMocks();
  faults.opensOnQuorumAlone = false;
});

async function playSchedules(count, onlyKind) {
  const kinds = (await loadKinds()).filter(({ name }) => !onlyKind || name === onlyKind);
  const out = scratch();
  const seen = { commits: 0, redraws: 0, restores: 0, waitsForPrivacy: 0 };
  for (const seed of range(count)) {
    const world = await playSchedule(kinds[seed % kinds.length], seed, out);
    seen.commits += world.commits;
    seen.redraws += world.redraws;
    seen.restores += Number(world.wasRestored === true);
    seen.waitsForPrivacy += Number(world.waitedForPrivacy === true);
  }
  return seen;
}

test(`in ${SCHEDULES} schedules the run advances, nobody counts twice, and no ledger is too low`, async () => {
  const seen = await playSchedules(SCHEDULES);
  console.log(seen);
  // The schedules must reach the hard cases, or they would show nothing.
  expect(seen.commits).toBeGreaterThan(2 * SCHEDULES);
  expect(seen.redraws).toBeGreaterThan(SCHEDULES / 10);
  expect(seen.restores).toBeGreaterThan(SCHEDULES / 20);
  expect(seen.waitsForPrivacy).toBeGreaterThan(0);
});

test('it catches a round that is never drawn again', async () => {
  vi.spyOn(RoundScheduler.prototype, 'canRedraw').mockReturnValue(false);
  await expect(playSchedules(200, 'plain')).rejects.toThrow('the run must advance');
});

test('it catches a secure round that opens with too few sites', async () => {
  faults.opensOnQuorumAlone = true;
  await expect(playSchedules(200, 'secure')).rejects.toThrow('a secure sum needs 3');
});

test('it catches an evaluation that waits for contributors who have gone', async () => {
  const { createWaitRules } = RoundScheduler.prototype;
  vi.spyOn(RoundScheduler.prototype, 'createWaitRules').mockImplementation(function (attempt) {
    const { training } = createWaitRules.call(this, attempt);
    return { training, evaluation: { ...training, shouldGiveUp: () => false } };
  });
  await expect(playSchedules(200, 'buffered')).rejects.toThrow('the run must advance');
});

test.each(['private', 'private and sampled'])('it catches a ledger that charges a %s run only once', async (kind) => {
  async function chargePlan({ accountant }, runId) {
    await this.spending.write({ [runId]: { epsilon: accountant.plannedEpsilon, delta: accountant.options.delta } });
  }
  vi.spyOn(SitePolicy.prototype, 'recordPosition').mockImplementation(chargePlan);
  vi.spyOn(SitePolicy.prototype, 'recordReply').mockImplementation(chargePlan);
  await expect(playSchedules(200, kind)).rejects.toThrow('no ledger may be below what was released');
});
