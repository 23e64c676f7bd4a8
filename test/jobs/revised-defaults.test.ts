import { expect, test } from 'vitest';
import * as z from 'zod';
import { omitPaths } from '../../federation/job.js';
import { deriveRunName } from '../../jobs/node/job-file.js';
import { resolveWrittenJob } from '../../jobs/node/resolve.js';
import { resolveJob } from '../../jobs/resolve.js';
import { averagingExtensionPoint, defineExtension, defineMethod } from '../../methods/index.js';

const plugins = [
  defineMethod({
    name: 'stepper',
    version: 1,
    summary: 'Has options and nothing else.',
    options: z.strictObject({ size: z.number().default(1), warmUp: z.boolean().optional() }),
    revisedDefaults: () => ({ size: 2, warmUp: true }),
    create: () => ({}),
  }),
  defineExtension({
    name: 'damper',
    extends: averagingExtensionPoint,
    options: z.strictObject({ rate: z.number().default(1) }),
    revisedDefaults: () => ({ rate: 0.5 }),
    create: () => ({}),
  }),
];

const resolve = (job) => resolveWrittenJob(job, plugins);

test('a new job gets the revised defaults, under the options that it wrote', async () => {
  expect((await resolve({ method: 'stepper' })).job.method).toEqual({ name: 'stepper', size: 2, warmUp: true });
  expect((await resolve({ method: { name: 'stepper', warmUp: false } })).job.method).toMatchObject({
    size: 2,
    warmUp: false,
  });
});

test('a group of options that the job wrote in part keeps its other revised defaults', async () => {
  const method = { name: 'lada', trials: { clusters: 3 } };
  const { job } = await resolve({ method, model: 'gpt', server: { model: 'gpt' }, public: 'pool.jsonl' });
  expect(job.method.trials).toEqual({ clusters: 3, steps: 2 });
});

test('an extension gets its revised defaults only if the job switches it on', async () => {
  expect((await resolve({ method: { name: 'fedavg', damper: true } })).job.method.damper).toEqual({ rate: 0.5 });
  expect((await resolve({ method: 'fedavg' })).job.method.damper).toBeUndefined();
});

test('with defaults: 1 a job is stored, sent and named as it was before the revision', async () => {
  const { job: released } = await resolveJob({ method: 'stepper' }, plugins);
  const { job } = await resolve({ method: 'stepper', defaults: 1 });

  expect(released.method).toEqual({ name: 'stepper', size: 1 });
  expect(JSON.stringify(omitPaths(job))).toBe(JSON.stringify(omitPaths(released)));
  expect(deriveRunName('job.yaml', job)).toBe(deriveRunName('job.yaml', released));
});

test('a job can fall back to the first defaults unless it asks for the revised ones', async () => {
  expect((await resolve({ method: 'stepper' })).withFirstDefaults.job.method).toEqual({ name: 'stepper', size: 1 });
  expect((await resolve({ method: 'stepper', defaults: 2 })).withFirstDefaults).toBeUndefined();
});

test('any other value of defaults is refused, with the meaning of each', async () => {
  await expect(resolve({ method: 'stepper', defaults: 3 })).rejects.toThrow(
    'defaults: it must be 1, for the defaults of release 0.1.0, or 2',
  );
});
