import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { readJobFile } from '../../jobs/node/job-file.js';
import { resolveJob } from '../../jobs/resolve.js';
import { packagePath } from '../../shared/node/files.js';

const examples = readdirSync(packagePath('examples')).filter((file) => file.endsWith('.yaml'));

// test/e2e/ and test/slow/ run them.
test.each(examples)('examples/%s is a valid job', async (file) => {
  const { written } = await readJobFile(packagePath('examples', file), [], 'simulation');
  const { job } = await resolveJob(written);
  expect(job.method.name).toBe(written.method?.name ?? written.method ?? 'fedavg');
});
