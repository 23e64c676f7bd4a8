import { join } from 'node:path';
import { computeStatistics } from '../../../datasets/statistics.js';
import { resolveJob } from '../../../jobs/resolve.js';
import { defineMethod, float32, number, task, tensors, z } from '../../../methods/index.js';
import { readRunInputs } from '../../../server/run/inputs.js';
import { range } from '../../../shared/math.js';
import { fruitData } from '../federation.js';
import { fruitCsv, scratch } from '../files.js';
import { schemaOf } from '../tables.js';

export const SITE_NAMES = [...'abcdefg'];
export const DEADLINE_SECONDS = 6;

/** The world that the method tells what it has seen. */
export const observer = { world: undefined };

/**
 * Each site sends a 1 in its own place, so a sum shows how often each was counted. Where `keepsState`, it also lists the
 * rounds in which it was asked, which must be those that counted it.
 */
function createRollCall({ buffer, keepsState }) {
  const answer = task({
    name: 'train',
    release: buffer && 'buffer',
    request: { round: number() },
    reply: { present: tensors({ sites: { dtype: 'float32', shape: [SITE_NAMES.length] } }) },
    async run(_, { id, round, state }) {
      if (keepsState) observer.world.checkPrivateState(id, round, state ?? []);
      const sites = float32(SITE_NAMES.map((name) => Number(name === id)));
      return { reply: { present: { sites } }, state: keepsState ? [...(state ?? []), round] : undefined };
    },
  });
  const score = task({
    name: 'evaluate',
    release: 'scores',
    request: {},
    reply: { scored: number() },
    run: async () => ({ reply: { scored: 1 } }),
  });
  async function gatherCounts(federation) {
    const request = { round: federation.round };
    if (!buffer) return [...(await federation.sum(answer, request)).present.sites.data];
    const counts = SITE_NAMES.map(() => 0);
    for await (const { values } of await federation.buffer(answer, request, { size: buffer, maxStaleness: 2 }))
      for (const i of range(counts.length)) counts[i] += values.present.sites.data[i];
    return counts;
  }
  const method = {
    tasks: [answer, score],
    initial: () => ({}),
    async round(state, federation) {
      observer.world.recordSum(federation.round, await gatherCounts(federation));
      return state;
    },
    async evaluate(_, federation) {
      if (federation.scores === 'each') await federation.collect(score, {});
      if (federation.scores === 'sum') await federation.sum(score, {});
    },
  };
  return defineMethod({
    name: 'roll-call',
    version: 1,
    summary: '',
    options: z.strictObject({}),
    create: () => method,
  });
}

/** So little noise that a noised count still rounds to the true one. */
const dp = { noiseMultiplier: 0.05 };
const secureAggregation = true;

/** `share` is how many of every 50 schedules play it, and `enough` how many healthy sites its rounds need. */
const KINDS = {
  plain: { share: 8, enough: 2, clients: { count: 2 } },
  'plain, with a quorum': { share: 5, enough: 2, clients: { count: 4, perRound: 3 } },
  'over-selected': { share: 5, enough: 2, clients: { count: 3, perRound: 2 }, schedule: { overSelection: 1.5 } },
  buffered: { share: 8, enough: 3, clients: { count: 4 }, buffer: 2 },
  secure: { share: 5, enough: 3, clients: { count: 3 }, privacy: { secureAggregation } },
  'secure, with a dropout': { share: 2, enough: 3, clients: { count: 4 }, privacy: { secureAggregation } },
  'secure statistics': {
    share: 1,
    enough: 3,
    clients: { count: 3 },
    privacy: { secureAggregation },
    agreesOnSchema: true,
  },
  private: { share: 8, enough: 2, clients: { count: 3 }, privacy: { dp }, rounds: 3 },
  'private and sampled': { share: 6, enough: 2, clients: { count: 4, perRound: 2 }, privacy: { dp }, rounds: 4 },
  'private and secure': { share: 2, enough: 3, clients: { count: 3 }, privacy: { dp, secureAggregation }, rounds: 3 },
};

/** Reads each kind's inputs once. A kind is in the list once for each of its shares. */
export async function loadKinds() {
  const data = fruitData('model', 20);
  const server = { data: join(scratch({ 'public.csv': fruitCsv(30, 9) }), 'public.csv') };
  const kinds = [];
  for (const [name, { share, enough, buffer, agreesOnSchema, ...keys }] of Object.entries(KINDS)) {
    const isPrivate = keys.privacy?.dp !== undefined;
    const clients = { ...keys.clients, deadlineSeconds: DEADLINE_SECONDS };
    const job = {
      method: 'roll-call',
      model: 'linear',
      rounds: 'forever',
      ...keys,
      clients,
      ...(isPrivate && { server }),
    };
    // A restore takes the server back to private states that sites have deleted, so runs that are restored keep none.
    const resolved = await resolveJob(job, [createRollCall({ buffer, keepsState: !isPrivate })]);
    const read = await readRunInputs(resolved, undefined, {});
    const schema = read.schema ?? schemaOf([data.train]);
    const statistics = computeStatistics(data, resolved.job.data);
    const kind = {
      name,
      enough,
      isPrivate,
      isBuffered: buffer !== undefined,
      resolved,
      data,
      statistics,
      descriptionJson: JSON.stringify({ ...statistics, statistics: undefined }),
      inputs: agreesOnSchema ? read : { ...read, schema },
      instance: read.buildMethod(schema).instance,
    };
    kinds.push(...Array(share).fill(kind));
  }
  return kinds;
}
