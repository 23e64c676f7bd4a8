import assert from 'node:assert/strict';
import { SeededRandom } from '../../../shared/random/seeded.js';
import { DEADLINE_SECONDS } from './kinds.js';
import { SecondSumRefused } from './site.js';
import { HEARTBEAT_MS, World } from './world.js';

const STEPS = 14;
/** Enough for a hung site in each of several draws, with the deadline doubled each time. */
const PATIENCE_TICKS = (256 * DEADLINE_SECONDS * 1000) / HEARTBEAT_MS;

const repeat = (times, step) => Array(times).fill(step);

function listSteps(world, random) {
  const pick = () => world.sites[random.below(world.sites.length)];
  const pickConnected = () => random.shuffled(world.sites).find(({ mode }) => mode !== 'away') ?? pick();
  const passTime = async () => {
    for (let ticks = 1 + random.below(5); ticks > 0; ticks--) await world.tick();
  };
  return [
    ...repeat(5, () => world.work()),
    ...repeat(3, () => world.work(world.sites.filter(() => random.uniform() < 0.6))),
    ...repeat(2, passTime),
    ...repeat(2, () => pick().setMode('live')),
    ...repeat(2, () => pickConnected().setMode('away')),
    () => pickConnected().setMode(random.uniform() < 0.7 ? 'frozen' : 'hung'),
    () => world.restart({ backUp: true }),
    ...(world.kind.isPrivate ? repeat(2, () => world.restart({ restore: true })) : []),
  ];
}

/** Runs the live sites and the clock until a round commits. Returns whether one did, or the run is over. */
async function advances(world) {
  const commitsBefore = world.commits;
  for (let ticks = 0; ticks < PATIENCE_TICKS; ) {
    if (world.commits > commitsBefore || world.run.end) return true;
    if (await world.work()) continue;
    await world.tick();
    ticks++;
  }
  return false;
}

/** Leaves just enough healthy sites, or a few more. The others stay gone, frozen or hung for good. */
async function checkLiveness(world, random) {
  const { kind, run, sites } = world;
  const hasBegun = run.roster.members.size > 0;
  const healthyCount =
    (hasBegun ? kind.enough : run.job.clients.count) + (random.uniform() < 0.6 ? 0 : random.below(3));
  for (const [i, site] of random.shuffled(sites).entries()) {
    if (i < healthyCount) site.setMode('live');
    else if (site.mode === 'live') site.setMode(['away', 'away', 'frozen', 'hung'][random.below(4)]);
  }
  await world.settle();
  // The second round opens without the others, where the first may have been under way.
  for (const _ of [1, 2]) {
    if (await advances(world)) continue;
    // The one wait that privacy calls for: a secure sum has begun to open, and too few sites were outside it.
    assert(
      await world.storage.store.openRound(),
      `the run must advance with ${healthyCount} healthy sites. ${world.run.waitNote}`,
    );
    world.waitedForPrivacy = true;
    for (const site of sites) site.setMode('live');
    assert(await advances(world), `the run must advance with every site back. ${world.run.waitNote}`);
  }
}

/** Plays one seeded schedule of joins, leaves, returns, freezes, restarts and restores. Throws if a check fails. */
export async function playSchedule(kind, seed, out) {
  const random = new SeededRandom('schedule', seed);
  const world = new World(kind, out, new SeededRandom('secrets', seed));
  await world.start();
  try {
    const firstSites = world.sites.slice(0, kind.resolved.job.clients.count + random.below(2));
    for (const site of firstSites) site.setMode('live');
    await world.settle();
    const steps = listSteps(world, random);
    for (let step = 0; step < STEPS; step++) {
      await steps[random.below(steps.length)]();
      await world.settle();
    }
    await checkLiveness(world, random);
    return world;
  } catch (error) {
    if (error instanceof SecondSumRefused) return world;
    throw new Error(`Schedule ${seed}, ${kind.name}: ${error.message}`, { cause: error });
  } finally {
    await world.stop();
  }
}
