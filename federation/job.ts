import * as z from 'zod';
import { partitionSchema } from '../datasets/partition.js';
import { assignSplits, type RankingDataset } from '../datasets/ranking/dataset.js';
import { type ReadOptions, readOptionsSchema } from '../datasets/read-options.js';
import { classifierOptionsSchema } from '../models/classifiers/zoo.js';
import { isLanguageOptions, languageSchemas } from '../models/language/options.js';
import { isRankerOptions, rankerSchemas } from '../models/ranking/options.js';
import { pretrainSchema, sourceKeys, trainSchema } from '../models/training/settings.js';
import { total } from '../shared/math.js';
import { isRecord, mapValues, pickBy, withPrefix } from '../shared/objects.js';
import { namedChoice, SettingError } from '../shared/settings.js';
import { aggregationSchema, compressionSchema, minRepliesForRule, privacySchema } from './aggregation/options.js';
import { CLIENT_ID } from './wire.js';

const count = z.int().positive();
/** The longest delay that a timer can hold. */
const MAX_DEADLINE_SECONDS = 2_000_000;

export const BUILT_IN_MODELS = [...classifierOptionsSchema.options, ...languageSchemas, ...rankerSchemas].map(
  ({ shape }) => shape.name.value as string,
);

/** A name may be short for an ONNX file, for a pretrained model if it has a slash in it, or for a plugin's model. */
function expandModelShorthand(value: unknown): unknown {
  const keys = typeof value === 'string' ? { name: value } : value;
  if (!isRecord(keys) || typeof keys.name !== 'string' || BUILT_IN_MODELS.includes(keys.name)) return value;
  if (/\.onnx$/i.test(keys.name)) return { from: keys.name, ...keys, name: 'onnx' };
  if (keys.name.includes('/')) return { from: keys.name, ...keys, name: 'pretrained' };
  const { name, from, ...options } = keys;
  return { name: 'own', plugin: name, from, options };
}

/** A bare path will do. */
const withPathShorthand = <Schema extends z.ZodType>(schema: Schema) =>
  z.preprocess((value) => (typeof value === 'string' ? { path: value } : value), schema).optional();
const source = withPathShorthand(z.strictObject(sourceKeys));

const pretrain = pretrainSchema.optional();
const [gpt, llama, pretrained] = languageSchemas;
const [fairMoe, ...rankers] = rankerSchemas;
const model = z.preprocess(
  expandModelShorthand,
  namedChoice(
    z.discriminatedUnion('name', [
      ...classifierOptionsSchema.options,
      gpt.extend({ pretrain }),
      llama.extend({ pretrain }),
      pretrained,
      ...rankers,
      fairMoe.extend({ pretrain }),
    ]),
    'auto',
  ),
);

export const jobSchema = z.strictObject({
  seed: z.int().default(1),
  rounds: count.default(10),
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
      trainRows: count.optional(),
      testRows: count.optional(),
      partition: namedChoice(partitionSchema, 'iid'),
    })
    .prefault({}),
  clients: z
    .strictObject({
      count: count.optional(),
      perRound: count.optional(),
      quorum: count.optional(),
      deadlineSeconds: z.number().positive().max(MAX_DEADLINE_SECONDS).optional(),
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
});

export type Job = z.output<typeof jobSchema>;

/** No group's name can begin with this. */
export const NAMED_MODEL_PREFIX = '@';
export const SERVER_MODEL_KEY = NAMED_MODEL_PREFIX;

/** Whose model each key of `listModels` is, for messages. */
export const describeModelKey = (name: string) =>
  name === SERVER_MODEL_KEY
    ? 'server.model'
    : name.startsWith(NAMED_MODEL_PREFIX)
      ? `models.${name.slice(1)}`
      : name
        ? `the model of the group "${name}"`
        : 'model';

/**
 * The options of each model that a job writes out. The job's own is under '', a group's under its name, the server's under
 * `SERVER_MODEL_KEY`, and one of `models` under `NAMED_MODEL_PREFIX` and its name.
 */
export function listModels({ model, models = {}, clients, server }: Job): Map<string, Job['model']> {
  const groupModels =
    clients.groups?.flatMap((group) => (group.model ? [[group.name, group.model] as const] : [])) ?? [];
  // With a language model for every group, the job's own is not needed.
  const isDefaultUnused =
    model.name === 'auto' && groupModels.length === clients.groups?.length && isLanguageOptions(groupModels[0][1]);
  const extraModels = Object.entries({
    ...withPrefix(NAMED_MODEL_PREFIX, models),
    ...(server.model && { [SERVER_MODEL_KEY]: server.model }),
  });
  return new Map([...(isDefaultUnused ? [] : [['', model] as const]), ...groupModels, ...extraModels]);
}

export const getModelKind = (model: Job['model']): 'classifier' | 'language' | 'ranking' =>
  isLanguageOptions(model) ? 'language' : isRankerOptions(model) ? 'ranking' : 'classifier';

export const trainsLanguage = (job: Job) => [...listModels(job).values()].some(isLanguageOptions);

/** The kind of a job's models. */
export const getJobDomain = (job: Job) => (trainsLanguage(job) ? 'language' : getModelKind(job.model));

/** Whether the sites pool their labels and column statistics before round 1. */
export const sharesDataStatistics = (job: Job) => getJobDomain(job) === 'classifier' && !job.privacy.dp;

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

export const getPretrainOptions = (model: Job['model']) => ('pretrain' in model ? model.pretrain : undefined);

/** A model's options with no word of where its weights came from. */
export const omitWeightSource = <Options extends object>(model: Options): Options =>
  pickBy(model as Record<string, unknown>, (_, key) => !['from', 'pretrain', 'encoder'].includes(key)) as Options;

/** The job as clients see it, and as a run remembers it: nothing in it names a file. */
export const omitPaths = (job: Job): Job => ({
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

/** How a site reads its own data. The column that a simulation splits by is no feature here either. */
export function getReadOptions({ data, model }: Job): ReadOptions {
  const { ignore, partition } = data;
  return {
    ...readOptionsSchema.parse(data),
    ignore: partition.name === 'column' ? [...ignore, partition.column] : ignore,
    asGiven: ['onnx', 'own'].includes(model.name) || model.from !== undefined,
  };
}

/** Records with the splits that the job trains and scores on. */
export const applyJobSplits = ({ data, evaluate }: Job, dataset: RankingDataset): RankingDataset => ({
  ...dataset,
  records: assignSplits(dataset.records, data.testFraction, evaluate.on === 'validation'),
});
