import * as z from 'zod';
import { partitionSchema } from '../datasets/partition.js';
import { createReadOptions, type ReadOptions, readOptionsSchema } from '../datasets/read-options.js';
import { classifierOptionsSchema } from '../models/classifiers/zoo.js';
import { externalOptionsSchema } from '../models/external/model.js';
import { languageSchemas } from '../models/language/options.js';
import type { BuiltInRankerOptions } from '../models/ranking/built-in-option-types.js';
import { pretrainSchema, sourceKeys, trainSchema } from '../models/training/settings.js';
import { total } from '../shared/math.js';
import { isRecord, mapValues, pickBy } from '../shared/objects.js';
import { namedChoice, SettingError } from '../shared/settings.js';
import { aggregationSchema, compressionSchema, minRepliesForRule, privacySchema } from './aggregation/options.js';
import { MAX_DELAY_SECONDS, roundsSchema, scheduleSchema } from './schedule.js';
import { CLIENT_ID } from './wire.js';

const count = z.int().positive();
/** The server keeps a record of every client, and a simulation names them all before it starts. */
const MAX_CLIENTS = 1_000_000;

const pretrain = pretrainSchema.optional();
const [gpt, llama, pretrained] = languageSchemas;
const MODEL_SCHEMAS = [
  ...classifierOptionsSchema.options,
  gpt.extend({ pretrain }),
  llama.extend({ pretrain }),
  pretrained,
  externalOptionsSchema,
] as const;

const listModelNames = (schemas: readonly z.ZodObject[]) => schemas.map(({ shape }) => shape.name.value as string);

/** The models that need no plugin, other than rankers. */
export const BUILT_IN_MODELS = listModelNames(MODEL_SCHEMAS);

/** An unknown name is short for an ONNX file, for a pretrained model if it has a slash in it, or for a plugin's model. */
function expandModelShorthand(value: unknown, knownNames: readonly string[]): unknown {
  const keys = typeof value === 'string' ? { name: value } : value;
  if (!isRecord(keys) || typeof keys.name !== 'string' || knownNames.includes(keys.name)) return value;
  if (/\.onnx$/i.test(keys.name)) return { from: keys.name, ...keys, name: 'onnx' };
  if (keys.name.includes('/')) return { from: keys.name, ...keys, name: 'pretrained' };
  const { name, from, ...options } = keys;
  return { name: 'own', plugin: name, from, options };
}

/** A bare path will do. */
const withPathShorthand = <Schema extends z.ZodType>(schema: Schema) =>
  z.preprocess((value) => (typeof value === 'string' ? { path: value } : value), schema).optional();
const source = withPathShorthand(z.strictObject(sourceKeys));

function createModelSchema(rankerSchemas: readonly z.ZodObject[]) {
  const schemas = [...MODEL_SCHEMAS, ...rankerSchemas] as const;
  const names = listModelNames(schemas);
  const options = z.discriminatedUnion('name', schemas) as z.ZodType as z.ZodType<
    z.output<(typeof MODEL_SCHEMAS)[number]> | BuiltInRankerOptions
  >;
  return z.preprocess((value) => expandModelShorthand(value, names), namedChoice(options, 'auto'));
}

/**
 * The schema of a job whose models may also be these rankers. Key order and defaults feed run folders' names and
 * assignment ids, so a new key must be optional and have no default.
 */
export function createJobSchema(rankerSchemas: readonly z.ZodObject[]) {
  const model = createModelSchema(rankerSchemas);
  return z.strictObject({
    /** What the join page tells people about the job. It is no part of the run, and may change at any time. */
    about: z
      .strictObject({
        title: z.string().min(1).max(200).optional(),
        purpose: z.string().min(1).max(4000).optional(),
        contact: z.string().min(1).max(200).optional(),
      })
      .optional(),
    seed: z.int().default(1),
    rounds: roundsSchema.default(10),
    /** The method checks the rest of these keys itself. */
    method: namedChoice(z.looseObject({ name: z.string() }), 'fedavg'),
    model: model.prefault('auto'),
    /** Further models that the method asks for by name, such as a teacher. Every client gets them. */
    models: z.record(z.string(), model).optional(),
    data: z
      .strictObject({
        ...sourceKeys,
        ...readOptionsSchema.shape,
        testFraction: z.number().min(0).lt(1).default(0.2),
        /** Of the training rows. */
        validationFraction: z.number().min(0).lt(1).optional(),
        trainRows: count.optional(),
        testRows: count.optional(),
        partition: namedChoice(partitionSchema, 'iid'),
      })
      .prefault({}),
    clients: z
      .strictObject({
        count: count.max(MAX_CLIENTS).optional(),
        perRound: count.optional(),
        quorum: count.optional(),
        deadlineSeconds: z.number().positive().max(MAX_DELAY_SECONDS).optional(),
        /** In a simulation, the first `count` clients multiply the tensors of their replies by `scale`. */
        faulty: z.strictObject({ count, scale: z.number().min(-1e6).max(1e6).default(-10) }).optional(),
        groups: z
          .array(
            z.strictObject({
              name: z.string().max(56).regex(CLIENT_ID, 'use letters, digits, dots, dashes and underscores.'),
              count: count.default(1),
              model: model.optional(),
              data: source,
            }),
          )
          .min(1)
          .refine(
            (groups) => total(groups.map((group) => group.count)) <= MAX_CLIENTS,
            `they must add up to at most ${MAX_CLIENTS} clients.`,
          )
          .optional(),
      })
      .prefault({}),
    train: trainSchema.prefault({}),
    evaluate: z
      .strictObject({
        every: count.default(1),
        on: z.enum(['shared', 'own', 'validation']).default('shared'),
        responses: z.enum(['sampled', 'greedy', 'exact']).default('sampled'),
        samples: count.max(1024).default(4),
        /** Of two classes, the one that sensitivity, PR-AUC and calibration are about. YAML may read it as a number or as true. */
        positive: z
          .union([z.string().min(1), z.number(), z.boolean()])
          .transform(String)
          .optional(),
        threshold: z.number().min(0).max(1).optional(),
      })
      .prefault({}),
    sampling: z.strictObject({ maxTokens: count.max(2 ** 20).default(64) }).prefault({}),
    verifier: z.string().default('exact'),
    server: z
      .strictObject({
        data: source,
        model: model.optional(),
      })
      .prefault({}),
    privacy: privacySchema.prefault({}),
    aggregation: aggregationSchema,
    compression: compressionSchema,
    public: source,
    schedule: scheduleSchema.optional(),
    /** With `f16`, a GPU that can multiplies in half precision, and still adds in f32. */
    arithmetic: z.enum(['f32', 'f16']).optional(),
    /** The defaults of the method's options: 1 for those of release 0.1.0, and 2 for the revised ones. */
    defaults: z
      .literal([1, 2], 'it must be 1, for the defaults of release 0.1.0, or 2, for the revised ones.')
      .optional(),
  });
}

/** It takes a ranker for a plugin's classifier. `resolveJob` tells them apart. */
export const jobSchema = createJobSchema([]);

export type Job = z.output<typeof jobSchema>;

/** No group's name can begin with this. */
export const NAMED_MODEL_PREFIX = '@';
export const SERVER_MODEL_KEY = NAMED_MODEL_PREFIX;

/** Whose model each key of `listModels` is, for messages. */
export function describeModelKey(key: string): string {
  if (key === SERVER_MODEL_KEY) return 'server.model';
  if (key.startsWith(NAMED_MODEL_PREFIX)) return `models.${key.slice(NAMED_MODEL_PREFIX.length)}`;
  return key ? `the model of the group "${key}"` : 'model';
}

/** Whether a sum arrives as it was sent, so that a method may divide one sum by another. */
export const sumsExactly = ({ privacy, aggregation, compression }: Job) =>
  !privacy.dp && aggregation.name === 'mean' && compression.name === 'none';

export interface CohortRules {
  /** Clients that must be there before round 1. */
  readonly count: number;
  readonly perRound: number;
  /** Accepted replies without which a task cannot close. */
  readonly quorum: number;
}

const DEFAULT_CLIENTS = 10;

export function resolveCohortRules({ clients, aggregation }: Pick<Job, 'clients' | 'aggregation'>): CohortRules {
  const groupedCount = clients.groups && total(clients.groups.map((group) => group.count));
  const count = clients.count ?? groupedCount ?? DEFAULT_CLIENTS;
  if (groupedCount && groupedCount !== count)
    throw new SettingError(['clients', 'count'], `it is ${count}, but the groups add up to ${groupedCount}.`);
  const perRound = clients.perRound ?? count;
  const minReplies = minRepliesForRule(aggregation);
  const quorum = clients.quorum ?? Math.max(Math.floor(perRound / 2) + 1, minReplies);
  if (Math.min(perRound, quorum) < minReplies)
    throw new SettingError(
      ['aggregation'],
      `it needs ${minReplies} replies, and a round may close with ${Math.min(perRound, quorum)}.`,
    );
  if (perRound > count)
    throw new SettingError(['clients', 'perRound'], `${perRound} is more than the ${count} clients of this job.`);
  if (quorum > perRound)
    throw new SettingError(['clients', 'quorum'], `${quorum} is more than the ${perRound} clients in a round.`);
  return { count, perRound, quorum };
}

/** The options of differential privacy, if it protects whole clients. The server then adds the noise. */
export const getClientLevelDp = ({ privacy: { dp } }: Job) => (dp?.unit ? undefined : dp);

/**
 * The fraction of its rows that a site holds out for testing. Under DP-SGD it is 0: no score leaves a site, and one more
 * record would change which of the others are held out.
 */
export const getSiteTestFraction = ({ privacy, data }: Job) => (privacy.dp?.unit ? 0 : data.testFraction);

/** Whether differential privacy draws each round's clients in secret, and its guarantee rests on that. */
export function hasSecretCohorts(job: Job): boolean {
  const { count, perRound } = resolveCohortRules(job);
  return getClientLevelDp(job) !== undefined && perRound < count;
}

export const getPretrainOptions = (model: Job['model']) => ('pretrain' in model ? model.pretrain : undefined);

/** A model's options with no word of where its weights came from. */
export const omitWeightSource = <Options extends object>(model: Options): Options =>
  pickBy(model as Record<string, unknown>, (_, key) => !['from', 'pretrain', 'encoder'].includes(key)) as Options;

/** The job as clients see it, and as a run remembers it: nothing in it names a file, and it has no `about`, `schedule` or `defaults`. */
export const omitPaths = ({ about: _about, schedule: _schedule, defaults: _defaults, ...job }: Job): Job => ({
  ...job,
  model: omitWeightSource(job.model),
  models: job.models && mapValues(job.models, omitWeightSource),
  data: { ...job.data, path: undefined },
  clients: {
    ...job.clients,
    groups: job.clients.groups?.map((group) => ({
      ...group,
      model: group.model && omitWeightSource(group.model),
      data: group.data && { ...group.data, path: undefined },
    })),
  },
  public: job.public && { ...job.public, path: undefined },
  server: { model: job.server.model && omitWeightSource(job.server.model) },
});

/** A job as one site reads its data for it. `allowedColumns` comes from the site's policy, and is no key of a job. */
export type SiteJob = Job & { readonly data: Pick<ReadOptions, 'allowedColumns'> };

/** How a site reads its own data. The column that a simulation splits by is no feature here either. */
export function getReadOptions({ data, model }: SiteJob): ReadOptions {
  const { ignore, partition, allowedColumns } = data;
  return createReadOptions({
    ...readOptionsSchema.parse(data),
    ignore: partition.name === 'column' ? [...ignore, partition.column] : ignore,
    asGiven: ['onnx', 'own'].includes(model.name) || model.from !== undefined,
    allowedColumns,
  });
}
