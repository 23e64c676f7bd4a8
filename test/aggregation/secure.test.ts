import { createCipheriv } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { ExactReplySum } from '../../federation/aggregation/exact-sum.js';
import { totalsToValues } from '../../federation/aggregation/reply-totals.js';
import { counter, number, tensors } from '../../federation/fields.js';
import { FixedPointCodec, maxCohortSize } from '../../federation/secure/fixed-point.js';
import { addModular, applyMask } from '../../federation/secure/masks.js';
import { chooseSecAggParameters, listRingNeighbours } from '../../federation/secure/parameters.js';
import { resolveJob } from '../../jobs/resolve.js';
import { range } from '../../shared/math.js';
import { mapValues } from '../../shared/objects.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { float32, int32 } from '../../shared/tensor/tensor.js';
import { STAGES, secureSum, sodium } from '../support/secure.js';

const limits = { range: 64, maxWeight: 2 ** 20, resolution: 2 ** -24 };
const threats = { dropout: 0.4, collusion: 0.1 };
const fields = {
  t: tensors({ all: float32([0, 0]), some: float32([0]), count: int32([0]) }, { partial: true }),
  loss: number(),
  seen: counter(),
};
const shape = new FixedPointCodec(fields, limits, 100);

function cohortOf(size) {
  const random = new SeededRandom(size);
  const replies = Object.fromEntries(
    range(size).map((i) => {
      const t = {
        all: float32([random.normal(), -40]),
        count: int32([i]),
        ...(i % 2 && { some: float32([random.normal()]) }),
      };
      return [`c${i}`, { weight: 1 + random.below(5000), values: { t, loss: random.uniform(), seen: i } }];
    }),
  );
  const plainMean = (ids) => {
    const sum = new ExactReplySum(fields);
    for (const id of ids) sum.add(replies[id]);
    return totalsToValues(fields, sum.totals, 'mean');
  };
  return { ids: Object.keys(replies), vectors: mapValues(replies, (reply) => shape.encode(reply)), plainMean };
}

const meanOf = ({ sum }) => totalsToValues(fields, shape.decode(sum).totals, 'mean');

describe('a secure mean', () => {
  const { ids, vectors, plainMean } = cohortOf(5);

  test.each(STAGES)(
    'is the plain one, bit for bit, or nothing, for every subset that drops out at "%s"',
    async (stage) => {
      for (let subset = 0; subset < 2 ** ids.length; subset++) {
        const gone = ids.filter((_, i) => subset & (1 << i));
        const result = await secureSum(vectors, {
          shape,
          threats,
          drops: Object.fromEntries(gone.map((id) => [id, stage])),
        });
        if (gone.length <= 2)
          expect(meanOf(result)).toEqual(plainMean(ids.filter((id) => stage === 'unmask' || !gone.includes(id))));
        else {
          expect(result.failure).toEqual(`too few at ${stage}`);
          expect(result.sum).toBeUndefined();
          expect(result.said.filter(({ answer }) => answer.shares).length).toBe(
            stage === 'unmask' ? 5 - gone.length : 0,
          );
        }
      }
    },
  );

  test('is the plain one when clients drop out at different stages of a sparse graph', async () => {
    const { ids, vectors, plainMean } = cohortOf(40);
    const drops = { c3: 'keys', c8: 'shares', c11: 'masked', c20: 'unmask' };
    const result = await secureSum(vectors, { shape, threats: { dropout: 0.1, collusion: 0.05 }, drops });
    expect(result.states.get('c0').plan.neighbours).toBeLessThan(20);
    expect(meanOf(result)).toEqual(plainMean(ids.filter((id) => (drops[id] ?? 'unmask') === 'unmask')));
  });

  test('is not released from a share that was tampered with', async () => {
    const flipped = (share) => (share[0] === 'A' ? 'B' : 'A') + share.slice(1);
    const meddle = (answer, id) =>
      id === 'c0' && answer.shares ? { shares: mapValues(answer.shares, flipped) } : answer;
    expect((await secureSum(vectors, { shape, threats, meddle })).failure).toContain('do not fit together');
  });

  test('refuses a public key that would make its neighbours fail', async () => {
    const zero = sodium.to_base64(new Uint8Array(32));
    const meddle = (answer) => ({ ...answer, keys: { ...answer.keys, maskKey: zero } });
    expect((await secureSum(vectors, { shape, threats, meddle })).failure).toBe('its public key is not valid');
  });
});

describe('a client', () => {
  const { ids, vectors } = cohortOf(5);
  const play = (until) => secureSum(vectors, { shape, threats, until });
  const heardBy = ({ said }, stage) => said.find(({ id, message }) => id === 'c0' && message.stage === stage);

  test.each(STAGES)('that has answered "%s" repeats that answer, and takes no stage but the next', async (stage) => {
    const at = STAGES.indexOf(stage);
    const run = await play(STAGES[at + 1] ?? 'done');
    const other = await play('done');
    const { message, answer } = heardBy(run, stage);
    expect(await run.tell('c0', message)).toEqual(answer);
    for (const wrong of STAGES.filter((_, i) => i !== at + 1)) {
      const stray = { ...heardBy(other, wrong).message, attempt: message.attempt, other: true };
      await expect(run.tell('c0', stray), wrong).rejects.toMatchObject({ code: 'payload' });
    }
    for (const later of STAGES.slice(1))
      await expect(run.tell('c0', heardBy(other, later).message)).rejects.toMatchObject({ code: 'payload' });
  });

  test('never gives both kinds of share of a peer, nor starts afresh once it has given one', async () => {
    const run = await play('done');
    const { attempt } = heardBy(run, 'unmask').message;
    await expect(run.tell('c0', { stage: 'unmask', attempt, survivors: ids.slice(0, 4) })).rejects.toThrow(
      'for no other set',
    );
    await expect(run.tell('c0', { stage: 'keys', attempt: 'another', held: 'held' })).rejects.toThrow(
      'for no other set',
    );
  });

  test('reveals nothing for a sum below the threshold, or one that it is not in', async () => {
    const { tell, attempt } = await play('unmask');
    await expect(tell('c0', { stage: 'unmask', attempt, survivors: ['c0', 'c1', 'c1'] })).rejects.toThrow('too few');
    await expect(tell('c0', { stage: 'unmask', attempt, survivors: ['c0', 'x', 'y', 'z'] })).rejects.toThrow('too few');
    await expect(tell('c0', { stage: 'unmask', attempt, survivors: ids.slice(1) })).rejects.toThrow(
      'not among the survivors',
    );
  });

  test('will not mask with too few neighbours, or with shares that were meant for another', async () => {
    const { tell, attempt, boxes } = await play('masked');
    await expect(tell('c0', { stage: 'masked', attempt, boxes: { c1: boxes.c1.c0 } })).rejects.toThrow(
      'too few neighbours',
    );
    await expect(tell('c0', { stage: 'masked', attempt, boxes: { c1: boxes.c1.c0, c2: boxes.c0.c2 } })).rejects.toThrow(
      'from c2 do not open',
    );
  });

  test('checks its neighbours against the size of the cohort', async () => {
    const { tell, attempt, published } = await play('shares');
    const neighbours = { c1: published.c1.keys, c2: published.c2.keys };
    await expect(tell('c0', { stage: 'shares', attempt, cohort: 5, neighbours })).rejects.toThrow('not the neighbours');
  });
});

describe('masks', () => {
  test('are one AES-256 key stream from end to end, in which every bit of the key counts', async () => {
    const key = Uint8Array.from(range(32));
    const streamOf = async (each, length) => {
      const vector = new Uint32Array(length);
      await applyMask(vector, each, 2, 1);
      return Buffer.from(vector.buffer);
    };
    const expected = createCipheriv('aes-256-ctr', key, Buffer.alloc(16)).update(Buffer.alloc(4 * 150_002));
    expect((await streamOf(key, 150_002)).equals(expected)).toBe(true);
    const others = await Promise.all(
      range(256).map((bit) => streamOf(key.with(bit >> 3, key[bit >> 3] ^ (1 << (bit & 7))), 4)),
    );
    expect(new Set(others.map((stream) => stream.toString('hex'))).size).toBe(256);
  });

  test('share no stream between clients, attempts or chunks', async () => {
    const long = { length: 70_000, words: 2 };
    const vectors = Object.fromEntries(['a', 'b', 'c'].map((id) => [id, new Uint32Array(2 * long.length)]));
    const attempts = [
      await secureSum(vectors, { shape: long, threats }),
      await secureSum(vectors, { shape: long, threats }),
    ];
    const uploads = attempts.flatMap(({ said }) =>
      said.flatMap(({ answer }) => answer.masked?.words.data.buffer ?? []),
    );
    const all = new BigUint64Array(
      new Uint8Array(Buffer.concat(uploads.map((each) => Buffer.from(each)))).buffer,
    ).sort();
    expect(all.length).toEqual(6 * long.length);
    expect(all.some((value, i) => value === all[i + 1])).toBe(false);
    expect(attempts[0].sum.every((word) => word === 0)).toBe(true);
  });
});

describe('the modulus', () => {
  const one = { x: tensors({ x: float32([0, 0]) }) };
  const replyOf = (value, weight) => ({ values: { x: { x: float32([value, -value]) } }, weight });

  test.each([
    [limits, 2, 8191],
    [{ range: 8, maxWeight: 1000, resolution: 2 ** -10 }, 1, 262],
  ])('holds the largest cohort, weight and value of %j exactly', (chosen, words, cohort) => {
    expect(maxCohortSize(chosen, words)).toBe(cohort);
    const encoding = new FixedPointCodec(one, chosen, cohort);
    const term = encoding.encode(replyOf(chosen.range, chosen.maxWeight));
    const sum = new Uint32Array(encoding.length * words);
    for (let i = 0; i < cohort; i++) addModular(sum, term, encoding.words);
    const steps = BigInt(cohort) * BigInt(chosen.range * chosen.maxWeight) * BigInt(1 / chosen.resolution);
    const signed = [...(words === 2 ? new BigInt64Array(sum.buffer) : new Int32Array(sum.buffer))].map(BigInt);
    expect(signed.slice(-2)).toEqual([steps, -steps]);
    const { totals, clipped } = encoding.decode(sum);
    expect(totalsToValues(one, totals, 'mean')).toEqual(replyOf(chosen.range).values);
    expect(clipped).toBe(0);
    expect(new FixedPointCodec(one, chosen, cohort + 1).words).toBe(2);
  });

  test('is guarded: one more client is refused with the job, a larger weight with the reply, and a larger value is counted', async () => {
    const job = (count) => resolveJob({ clients: { count }, privacy: { secureAggregation: true } });
    await job(8191);
    await expect(job(8192)).rejects.toThrow('a sum holds 8191 clients');
    const encoding = new FixedPointCodec(one, limits, 3);
    expect(() => encoding.encode(replyOf(1, 2 ** 20 + 1))).toThrow('its weight is outside');
    const { totals, clipped } = encoding.decode(encoding.encode(replyOf(64.001, 2 ** 20)));
    expect(totalsToValues(one, totals, 'mean')).toEqual(replyOf(64).values);
    expect(clipped).toBe(2);
  });
});

describe('too few honest survivors', () => {
  const jobOf = (count, secureAggregation) => resolveJob({ clients: { count }, privacy: { secureAggregation } });

  test.each([
    [5, 0.4, 0.4],
    [7, 0.43, 0.49],
    [101, 0.496, 0.496],
  ])('%i clients with dropout %d and collusion %d are refused', (count, dropout, collusion) =>
    expect(jobOf(count, { dropout, collusion })).rejects.toThrow('gives away the reply of the one that is left'),
  );

  test.each([
    [3, 0.4, 0.4],
    [5, 0.4, 0.2],
    [6, 0.49, 0.49],
  ])('%i clients with dropout %d and collusion %d leave two, and are accepted', (count, dropout, collusion) =>
    expect(jobOf(count, { dropout, collusion })).resolves.toBeDefined(),
  );

  test('a cohort that has shrunk in mid-run needs more survivors, and keeps the threshold that released clients derive', () => {
    expect(chooseSecAggParameters(5, { dropout: 0.4, collusion: 0.4 })).toEqual({
      neighbours: 4,
      threshold: 3,
      survivors: 4,
    });
  });

  test('no cohort has a sum opened over fewer than two clients who do not collude', () => {
    for (const size of range(40).map((i) => i + 3)) {
      const { survivors } = chooseSecAggParameters(size, { dropout: 0.49, collusion: 0.49 });
      expect(survivors - Math.floor(0.49 * size), `${size} clients`).toBeGreaterThanOrEqual(2);
      expect(survivors, `${size} clients`).toBeLessThanOrEqual(size);
    }
  });

  test('the defaults suit every cohort from 3 up, and need the survivors that they did in release 0.1.0', async () => {
    for (const size of [...range(50).map((i) => i + 3), 255, 256, 1000]) {
      const { job } = await jobOf(size, true);
      const { survivors } = chooseSecAggParameters(size, job.privacy.secureAggregation);
      expect(survivors, `${size} clients`).toBe(Math.max(3, size - Math.floor((3 * size) / 10)));
    }
  });
});

describe('the plan', () => {
  const choose = (n, k) =>
    k < 0 || k > n ? 0n : range(k).reduce((ways, i) => (ways * BigInt(n - i)) / BigInt(i + 1), 1n);
  /** The chance of at least `least` marked among `draws`, in whole numbers. */
  function tail(all, marked, draws, least) {
    const ways = range(draws + 1).reduce(
      (sum, k) => (k < least ? sum : sum + choose(marked, k) * choose(all - marked, draws - k)),
      0n,
    );
    return Number((ways * 10n ** 30n) / choose(all, draws)) / 1e30;
  }

  test.each([100, 1000, 8000])(
    'for %i clients fails with a chance below one in a million, on far fewer neighbours',
    (n) => {
      const { neighbours: k, threshold: t } = chooseSecAggParameters(n, { dropout: 0.3, collusion: 0.1 });
      const chances = [tail(n - 1, 0.3 * n, k, k - t + 1), tail(n - 1, 0.1 * n, k, t), 0.4 ** (k / 2)];
      expect(n * chances.reduce((a, b) => a + b)).toBeLessThan(1e-6);
      expect(k).toBeLessThan(Math.min(n - 20, 90));
    },
  );

  test('has neighbours that are mutual and distinct, on a ring of any size', () => {
    for (const [size, k] of [
      [3, 2],
      [4, 3],
      [9, 4],
      [10, 9],
    ]) {
      const ring = range(size).map(String);
      const graph = ring.map((_, place) => listRingNeighbours(ring, place, k));
      for (const [place, others] of graph.entries()) {
        expect(new Set([...others, ring[place]]).size).toBe(k + 1);
        for (const other of others) expect(graph[other]).toContain(ring[place]);
      }
    }
  });
});
