import { z } from 'zod';
import type { TableOptions } from '../datasets/csv.js';
import { partitionSchema } from '../datasets/partition.js';
import { optimizerSchema } from '../models/optimizers.js';
import { modelSchema } from '../models/zoo.js';
import { total } from '../shared/records.js';
import { named, SettingError } from '../shared/settings.js';

const count = z.int().positive();
const path = z.string().min(1);
/** YAML reads a column named 2024 as a number. */
const column = z.preprocess((value) => (typeof value === 'number' ? String(value) : value), z.string().min(1));
/** Refused by name, so that nobody believes that a setting such as privacy is in force. */
const unsupported = z.undefined({ error: 'this version of Covey does not support it.' }).optional();
/** The longest delay that a timer can hold. */
const MAX_DEADLINE_SECONDS = 2_000_000;

export const jobSchema = z.strictObject({
  seed: z.int().default(1),
  rounds: count.default(10),
  /** The method checks the rest of these keys itself. */
  method: named(z.looseObject({ name: z.string() }), 'fedavg'),
  model: named(modelSchema, 'auto'),
  data: z
    .strictObject({
      path: path.optional(),
      label: column.optional(),
      ignore: z.array(column).default([]),
      testFraction: z.number().min(0).lt(1).default(0.2),
      trainRows: count.optional(),
      testRows: count.optional(),
      partition: named(partitionSchema, 'iid'),
    })
    .prefault({}),
  clients: z
    .strictObject({
      count: count.optional(),
      perRound: count.optional(),
      quorum: count.optional(),
      deadlineSeconds: z.number().positive().max(MAX_DEADLINE_SECONDS).optional(),
      groups: z
        .array(z.strictObject({ name: z.string().min(1), count: count.default(1), model: named(modelSchema, 'auto') }))
        .min(1)
        .optional(),
    })
    .prefault({}),
  train: z
    .strictObject({
      epochs: count.default(1),
      /** A fixed number of batches, in place of `epochs`. */
      steps: count.optional(),
      batchSize: count.default(64),
      optimizer: named(optimizerSchema, 'sgd'),
      clipNorm: z.number().positive().max(1e30).optional(),
    })
    .prefault({}),
  evaluate: z
    .strictObject({ every: count.default(1), on: z.enum(['shared', 'own', 'validation']).default('shared') })
    .prefault({}),
  server: z
    .strictObject({
      data: z
        .preprocess((value) => (typeof value === 'string' ? { path: value } : value), z.strictObject({ path }))
        .optional(),
      model: unsupported,
    })
    .prefault({}),
  privacy: unsupported,
  public: unsupported,
});

export type Job = z.output<typeof jobSchema>;

export interface CohortRules {
  /** Clients that must be there before round 1. */
  readonly count: number;
  readonly perRound: number;
  /** Accepted replies without which a task cannot close. */
  readonly quorum: number;
}

const DEFAULT_CLIENTS = 10;

export function cohortRules({ clients }: Pick<Job, 'clients'>): CohortRules {
  const grouped = clients.groups && total(clients.groups.map((group) => group.count));
  const count = clients.count ?? grouped ?? DEFAULT_CLIENTS;
  if (grouped && grouped !== count)
    throw new SettingError(['clients', 'count'], `it is ${count}, but the groups add up to ${grouped}.`);
  const perRound = clients.perRound ?? count;
  const quorum = clients.quorum ?? Math.floor(perRound / 2) + 1;
  if (perRound > count)
    throw new SettingError(['clients', 'perRound'], `${perRound} is more than the ${count} clients of this job.`);
  if (quorum > perRound)
    throw new SettingError(['clients', 'quorum'], `${quorum} is more than the ${perRound} clients in a round.`);
  return { count, perRound, quorum };
}

/** The job as clients see it, and as a run remembers it: nothing in it names a file. */
export const withoutPaths = (job: Job): Job => ({
  ...job,
  model: { ...job.model, from: undefined },
  data: { ...job.data, path: undefined },
  server: {},
});

/** How a site reads its own table. The column that a simulation splits by is no feature here either. */
export function tableOptions({ data: { label, ignore, partition } }: Job): TableOptions {
  return { label, ignore: partition.name === 'column' ? [...ignore, partition.column] : ignore };
}
