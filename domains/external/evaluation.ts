import * as z from 'zod';
import { type Domain, type Federation, type Metrics, type Task, task } from '../../federation/contract.js';
import { type Field, metric, records, tensors } from '../../federation/fields.js';
import { type ExternalModel, MAX_METRICS, metricNameSchema } from '../../models/external/model.js';
import { mapValues } from '../../shared/objects.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import type { SharedEvaluation } from '../evaluation-task.js';
import { refuseToRun } from './refusal.js';

// Sites compute their own metrics, each a mean over some rows, and the server averages them by those rows. A site sends the
// metrics of its last training here too, under names such as `trainLoss`.

const LOSSES = ['loss', 'trainLoss'];
const DEFAULT_SECURE_METRICS = ['accuracy'];
const MAX_METRICS_BYTES = 2 ** 14;

const listMetricNames = (declared: readonly string[]) => [...new Set([...LOSSES, ...declared])];

function createTask<Reply extends Record<string, Field<unknown>>>(model: ExternalModel, reply: Reply) {
  const request = { weights: tensors(model.tensors) };
  return task({ name: 'evaluate', release: 'scores', request, reply, run: refuseToRun });
}

/** The replies of a secure sum must all be alike, so the job fixes the names. */
function createSummedEvaluation(model: ExternalModel): SharedEvaluation {
  const names = listMetricNames(model.options.metrics ?? DEFAULT_SECURE_METRICS);
  const fields = names.flatMap((name): [string, Field<number>][] => [
    [`sum:${name}`, metric()],
    [`rows:${name}`, metric({ min: 0 })],
  ]);
  const evaluate = createTask(model, Object.fromEntries(fields));
  return {
    task: evaluate as Task,
    async report({ weights }: { weights: Tensors }, federation: Federation<Domain>) {
      if (federation.scores === 'none') return;
      const sums = await federation.sum(evaluate, { weights });
      // A metric that no site has comes out as NaN, which is not reported.
      federation.report(Object.fromEntries(names.map((name) => [name, sums[`sum:${name}`] / sums[`rows:${name}`]])));
    },
  };
}

/** `examples` is the site's number of test rows, if it has any. */
function toClientMetrics(means: Readonly<Record<string, { mean: number; rows: number }>>): Metrics {
  const testRows = Object.entries(means).flatMap(([name, { rows }]) => (/^train/i.test(name) ? [] : [rows]));
  return { ...mapValues(means, ({ mean }) => mean), ...(testRows.length > 0 && { examples: Math.max(...testRows) }) };
}

function createCollectedEvaluation(model: ExternalModel): SharedEvaluation {
  const declared = model.options.metrics && listMetricNames(model.options.metrics);
  const means = z
    .record(metricNameSchema, z.strictObject({ mean: z.number(), rows: z.int().positive() }))
    .refine((byName) => {
      const names = Object.keys(byName);
      return declared ? names.every((name) => declared.includes(name)) : names.length <= MAX_METRICS;
    });
  const evaluate = createTask(model, { metrics: records(means, { maxBytes: MAX_METRICS_BYTES }) });
  return {
    task: evaluate as Task,
    async report({ weights }: { weights: Tensors }, federation: Federation<Domain>) {
      if (federation.scores === 'none') return;
      const totals = new Map<string, { sum: number; rows: number }>();
      for await (const { client, values } of await federation.collect(evaluate, { weights })) {
        const entries = Object.entries(values.metrics);
        for (const [name, { mean, rows }] of entries) {
          const total = totals.get(name) ?? { sum: 0, rows: 0 };
          totals.set(name, { sum: total.sum + mean * rows, rows: total.rows + rows });
        }
        if (entries.length > 0) federation.report(toClientMetrics(values.metrics), client);
      }
      federation.report(mapValues(Object.fromEntries(totals), ({ sum, rows }) => sum / rows));
    },
  };
}

export const createExternalEvaluation = (model: ExternalModel): SharedEvaluation =>
  model.sumsMetrics ? createSummedEvaluation(model) : createCollectedEvaluation(model);
