import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { resolveJob } from '../../jobs/registry.js';
import { PLUGINS } from '../../scripts/surface/jobs.mjs';

const samples = JSON.parse(readFileSync(new URL('../fixtures/release-surface/jobs.json', import.meta.url), 'utf8'));

// A run's id is a digest of this JSON, so the order of its keys counts, and so does a new default.
const format = (job) => JSON.stringify(job, null, 2);

test.each(samples)('$name resolves to the same JSON as in the release', async ({ job, resolved }) => {
  const checked = await resolveJob(job, PLUGINS);
  expect(format(checked.job)).toBe(format(resolved));
});
