import assert from 'node:assert/strict';
import { setImmediate } from 'node:timers/promises';
import { computeEpsilon } from '../../../federation/privacy/epsilon.js';
import { startRun } from '../../../server/run/lifecycle.js';
import { openRun } from '../../../server/run/open-run.js';
import { createMemoryRunStorage } from '../../../server/storage/memory-stores.js';
import { DisposerStack } from '../../../shared/async/disposer-stack.js';
import { createVirtualClock } from '../virtual-clock.js';
import { observer, SITE_NAMES } from './kinds.js';
import { ModelSite } from './site.js';

export const HEARTBEAT_MS = 2000;

/** Memory storage that remembers its writes, so that any prefix of them can be restored as a backup. */
async function createLoggedStorage(earlierWrites = []) {
  const storage = createMemoryRunStorage();
  const writes = [];
  const logged = { store: { ...storage.store }, blobs: { ...storage.blobs }, writes };
  const methods = { store: ['saveRun', 'saveOpenRound', 'commit', 'prune', 'discard'], blobs: ['put', 'keepOnly'] };
  for (const [part, names] of Object.entries(methods))
    for (const name of names)
      logged[part][name] = (...args) => {
        writes.push([part, name, args]);
        return storage[part][name](...args);
      };
  for (const [part, name, args] of earlierWrites) await logged[part][name](...args);
  return logged;
}

/** The real server on a virtual clock, its sites, and the checks that must hold whatever they all do. */
export class World {
  clock = createVirtualClock();
  engine = {
    info: { name: 'cpu' },
    settings: { threads: 1, largeModelThreads: 1 },
    scope: (work) => work({}),
    close: async () => {},
  };
  sites = SITE_NAMES.map((name) => new ModelSite(name, this));
  /** Commits, over all restarts and restores. */
  commits = 0;
  redraws = 0;
  #handle;
  #failure;
  #backup;
  /** By round, the sum that the method last saw. */
  #sums = new Map();
  /** By site, how many committed rounds have counted it. */
  #timesCounted = SITE_NAMES.map(() => 0);
  /** By site, the different noised sums that its data could have changed. */
  #releases = SITE_NAMES.map(() => new Set());
  /** By run, round and turn: the sets of sites over which a secure sum has been asked to open. */
  #unmasked = new Map();

  constructor(kind, out, secretRandom) {
    this.secretRandom = secretRandom;
    this.kind = kind;
    this.instance = kind.instance;
    this.out = out;
    observer.world = this;
  }

  get run() {
    return this.#handle.run;
  }

  async start() {
    this.storage ??= await createLoggedStorage();
    const { kind, out, clock, storage: memoryStorage } = this;
    const options = { job: kind.resolved, out, clock, memoryStorage, heartbeatMs: HEARTBEAT_MS };
    const disposers = new DisposerStack();
    const run = await openRun({ ...options, openEngine: async () => this.engine, onEvent: this.#onEvent }, disposers);
    this.#handle = await startRun(run, disposers);
    this.#handle.finished.catch((error) => {
      if (!run.signal.aborted) this.#failure = error;
    });
    await this.settle();
  }

  async stop() {
    await this.#handle.close();
    for (const site of this.sites) site.disconnect();
  }

  /** As the manual says, a backup is taken of a stopped server. */
  async restart({ backUp, restore } = {}) {
    await this.stop();
    if (backUp) this.#backup = [...this.storage.writes];
    if (restore && this.#backup) {
      this.storage = await createLoggedStorage(this.#backup);
      // The rule on secure sums is about one history of a run.
      this.#unmasked.clear();
      this.wasRestored = true;
    }
    await this.start();
  }

  /** Resolves when the server can do no more by itself. */
  async settle() {
    do await setImmediate();
    while (!this.run.waitStatus.isWaiting && !this.run.end);
    assert.equal(this.#failure?.message ?? this.run.end?.failure, undefined, 'the run must not fail');
  }

  async tick() {
    for (const site of this.sites) site.sendHeartbeat();
    this.clock.advance(HEARTBEAT_MS);
    await this.settle();
  }

  /** Lets each of these sites handle what it has been sent. Returns whether any had something to do. */
  async work(sites = this.sites) {
    let isBusy = false;
    for (const site of sites) {
      if (!(await site.work())) continue;
      isBusy = true;
      await this.settle();
    }
    return isBusy;
  }

  recordSum(round, values) {
    const counts = values.map(Math.round);
    assert(
      counts.every((count) => count === 0 || count === 1),
      `nobody may count twice: ${counts}`,
    );
    this.#sums.set(round, counts);
    if (!this.kind.isPrivate) return;
    // Under sampling, a round costs every site that it might have drawn.
    const isSampled = this.instance.accountant.q < 1;
    for (const [i, site] of this.sites.entries())
      if (counts[i] || (isSampled && site.isUpToDate)) this.#releases[i].add(String(values));
    this.checkLedgers();
  }

  checkLedgers() {
    const { q, options } = this.instance.accountant;
    for (const [i, { name, ledger }] of this.sites.entries()) {
      const count = this.#releases[i].size;
      const released = computeEpsilon([{ q, noiseMultiplier: options.noiseMultiplier, count }], options.delta);
      const recorded = Object.values(ledger).reduce((sum, { epsilon }) => sum + epsilon, 0);
      assert(recorded >= released * (1 - 1e-6), `no ledger may be below what was released: ${name}, ${count} sums`);
      // A crash alone must cost a site nothing, or it could not finish a job that fits its budget exactly.
      const planned = this.instance.accountant.plannedEpsilon;
      assert(
        this.wasRestored || recorded <= planned * (1 + 1e-6),
        `only a restore may cost more than the plan: ${name}`,
      );
    }
  }

  checkPrivateState(name, round, roundsAnswered) {
    // A site may get to an assignment of a round that has closed since.
    if (round <= (this.run.last?.round ?? 0)) return;
    assert.equal(
      roundsAnswered.length,
      this.#timesCounted[SITE_NAMES.indexOf(name)],
      `the state of ${name} must be that of the rounds that counted it`,
    );
  }

  recordUnmasking({ round, turn }, survivors) {
    const key = `${this.run.record.id} ${round} ${turn}`;
    const earlier = this.#unmasked.get(key) ?? new Set();
    for (const others of earlier)
      assert(
        others === survivors.join('') || !survivors.some((name) => others.includes(name)),
        `two secure sums of one task must have the same sites, or none in common: ${others} and ${survivors}`,
      );
    this.#unmasked.set(key, earlier.add(survivors.join('')));
  }

  #onEvent = ({ event, round, message }) => {
    if (event === 'warning' && message.startsWith('It is drawn again')) {
      this.redraws++;
      assert(!(this.instance.accountant?.q < 1), 'a secret cohort must be drawn only once');
    }
    if (event !== 'round') return;
    this.commits++;
    for (const [i, count] of this.#sums.get(round).entries()) this.#timesCounted[i] += count;
  };
}
