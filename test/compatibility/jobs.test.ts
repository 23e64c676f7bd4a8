import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { resolveJob } from '../../jobs/resolve.js';
import { PLUGINS } from '../../scripts/surface/jobs.mjs';

const samples = JSON.parse(readFileSync(new URL('../fixtures/release-surface/jobs.json', import.meta.url), 'utf8'));

// A run's id is a digest of this JSON, so the order of its keys counts, and so does a new default.
const format = (job) => JSON.stringify(job, null, 2);

/** The release resolved HACPO with R2M, and refused it before round 1. It is now refused at once, so its other keys are compared. */
const hasRefusedR2m = ({ job }) => job.method?.name === 'hacpo' && job.method.r2m;
const withoutR2m = (job) => ({ ...job, method: { ...job.method, r2m: undefined } });
const comparable = samples.map((sample) =>
  hasRefusedR2m(sample) ? { ...sample, job: withoutR2m(sample.job), resolved: withoutR2m(sample.resolved) } : sample,
);

test.each(samples.filter(hasRefusedR2m))('$name is still refused', ({ job }) =>
  expect(resolveJob(job, PLUGINS)).rejects.toThrow(/method\.r2m.*the server's verifier/),
);

test.each(comparable)('$name resolves to the same JSON as in the release', async ({ job, resolved }) => {
  const checked = await resolveJob(job, PLUGINS);
  expect(format(checked.job)).toBe(format(resolved));
});
