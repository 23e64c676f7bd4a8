import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { omitPaths } from '../../federation/job.js';
import { readJobFile, setIn } from '../../jobs/node/job-file.js';
import { resolveJob } from '../../jobs/resolve.js';
import { scratch } from '../support/files.js';

const path = join(scratch(), 'job.yaml');
const fullJob = {
  rounds: 3,
  method: { name: 'fedprox', mu: 0.1 },
  model: { name: 'mlp', hidden: [8] },
  data: { path: 'rows.csv', partition: { name: 'dirichlet', alpha: 0.5 } },
  clients: { count: 40, perRound: 30, quorum: 5, faulty: { count: 1 } },
  train: { optimizer: { name: 'adam', lr: 0.1 } },
  privacy: { secureAggregation: { dropout: 0.2, range: 4 }, dp: { epsilon: 4, adaptive: { quantile: 0.5 } } },
  aggregation: { name: 'mean' },
  compression: { name: 'none' },
};
const listKeyPaths = (value) =>
  typeof value === 'object'
    ? Object.entries(value).flatMap(([key, each]) => [[key], ...listKeyPaths(each).map((rest) => [key, ...rest])])
    : [];

/**
 * A job that is taken must mean the same after the trip to a client or a run folder. One that is not must get our own
 * error.
 */
function createJobCheck(counts) {
  return async (text) => {
    writeFileSync(path, text);
    const checked = await readJobFile(path, [], 'deployment')
      .then(({ written }) => resolveJob(written))
      .catch((error) => void expect(error.code, error.stack).toBe('input'));
    counts[checked ? 'taken' : 'refused']++;
    if (!checked) return;
    const sent = JSON.parse(JSON.stringify(omitPaths(checked.job)));
    expect(JSON.parse(JSON.stringify((await resolveJob(sent)).job))).toEqual(sent);
  };
}

test('a job with any value at any key is taken as it will be stored, or refused', async () => {
  const counts = { taken: 0, refused: 0 };
  const values = fc.oneof(
    fc.jsonValue({ maxDepth: 1 }),
    fc.double(),
    fc.nat(50),
    fc.constantFrom(true, false, 0.25, 'median', 'int8', '__proto__'),
  );
  const texts = fc
    .tuple(fc.constantFrom(...listKeyPaths(fullJob)), values)
    .map(([keys, value]) => stringify(setIn(fullJob, keys, value)));
  await fc.assert(fc.asyncProperty(texts, createJobCheck(counts)), { seed: 1, numRuns: 400 });
  expect(counts.taken).toBeGreaterThan(30);
  expect(counts.refused).toBeGreaterThan(30);
});

test('so is a job file with any piece of it replaced', async () => {
  const counts = { taken: 0, refused: 0 };
  const text = stringify(fullJob);
  const pieces = fc.oneof(
    fc.string({ unit: 'binary', maxLength: 3 }),
    fc.constantFrom('', '\n', ' *a ', ' &a ', '!!binary ', '\n---\n', '#', '? '),
  );
  const texts = fc
    .tuple(fc.nat(text.length), fc.nat(6), pieces)
    .map(([at, length, piece]) => text.slice(0, at) + piece + text.slice(at + length));
  await fc.assert(fc.asyncProperty(texts, createJobCheck(counts)), { seed: 1, numRuns: 400 });
  expect(counts.taken).toBeGreaterThan(3);
  expect(counts.refused).toBeGreaterThan(3);
});
