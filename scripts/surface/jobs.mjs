// Makes jobs that, between them, name every key and choice of the release and leave out every default, and has the
// release resolve them. The paths imported here are the release's own, so they do not follow today's files.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { parse } from 'yaml';

const NUMBERS = [3, 0.25, 16, 1, 0.75, 100, 1000, 0.001, 0];

/** For keys that are checked further than their type. */
const CHOSEN_VALUES = { operators: '+', chunkTokens: 100 };

/** Objects that use every value of each key. Keys are written in reverse, so their order must come from the schema. */
function zip(valuesByKey) {
  const entries = Object.entries(valuesByKey).reverse();
  const length = Math.max(1, ...entries.map(([, values]) => values.length));
  return Array.from({ length }, (_, i) =>
    Object.fromEntries(entries.map(([key, values]) => [key, values[i % values.length]])),
  );
}

const mapValues = (record, change) =>
  Object.fromEntries(Object.entries(record).map(([key, value]) => [key, change(value, key)]));

/** Values that cover a zod schema. The first is the smallest that it accepts. */
function sampleSchema(schema) {
  const { def } = schema;
  switch (def.type) {
    case 'object': {
      // No user writes `network`: it is what Covey reads from an ONNX file.
      const { network, ...shape } = def.shape;
      const samples = mapValues(shape, (each, key) =>
        key in CHOSEN_VALUES ? [CHOSEN_VALUES[key]] : sampleSchema(each),
      );
      const required = Object.keys(samples).filter((key) => !def.shape[key].safeParse(undefined).success);
      return [Object.fromEntries(required.map((key) => [key, samples[key][0]])), ...zip(samples)];
    }
    case 'optional':
    case 'nullable':
    case 'default':
    case 'prefault':
    case 'readonly':
      return sampleSchema(def.innerType);
    case 'pipe':
      return sampleSchema(def.in.def.type === 'transform' ? def.out : def.in);
    case 'union':
      return def.options.flatMap(sampleSchema);
    case 'array':
      return sampleSchema(def.element).map((element) => {
        const lists = [1, 2, 3, 4, 5].map((length) => Array(length).fill(element));
        return lists.find((list) => schema.safeParse(list).success) ?? lists[0];
      });
    case 'tuple':
      return zip({ ...def.items.map(sampleSchema) }).map(Object.values);
    case 'record': {
      const keys = sampleSchema(def.keyType);
      return sampleSchema(def.valueType).map((value) => Object.fromEntries(keys.map((key) => [key, value])));
    }
    case 'enum':
      return schema.options;
    case 'literal':
      return def.values;
    case 'boolean':
      return [true, false];
    case 'string':
    case 'unknown':
      return ['x'];
    case 'number':
      return [NUMBERS.find((number) => schema.safeParse(number).success) ?? schema.minValue];
    default:
      throw new Error(`There is no sample for a schema of the type "${def.type}".`);
  }
}

const LANGUAGE_JOB = {
  model: 'gpt',
  public: 'public.jsonl',
  server: { model: 'gpt' },
  models: { teacher: 'gpt', auxiliary: 'gpt', reward: { name: 'gpt', reward: true } },
};

/** What a sample is added to. The first of these that the release accepts with it is kept. */
const BASE_JOBS = [
  {},
  { clients: { count: 20 } },
  LANGUAGE_JOB,
  { ...LANGUAGE_JOB, method: 'fedmkt' },
  ...['elstar', 'unpair-gr', 'lasar', 'calir', 'realign', 'fair-moe'].map((method) => ({ method })),
];

/** What samples cannot reach: shorthands, and keys that are checked against each other. */
const WRITTEN_JOBS = [
  {},
  { model: 'weights/model.onnx' },
  { model: { name: 'owner/checkpoint', lora: true } },
  { model: { name: 'residual', width: 64 } },
  { model: { name: 'own', plugin: 'residual', from: 'model.safetensors', options: { width: 64 } } },
  { data: { partition: 'iid', ignore: [2024] }, train: { optimizer: 'adam' }, compression: 'int8' },
  { aggregation: 'median', server: { data: 'test.csv' } },
  { privacy: { secureAggregation: true, dp: false } },
  { privacy: { dp: { adaptive: true } } },
  { privacy: { dp: { epsilon: 4 } } },
  { method: { name: 'grpo', sage: true, haDw: false }, model: 'gpt', train: { optimizer: { lr: 0.1 } } },
  { method: 'grpo', model: 'gpt', train: { optimizer: 'sgd' } },
  { ...LANGUAGE_JOB, verifier: 'pattern' },
  { clients: { faulty: { count: 1 } } },
  { clients: { faulty: { scale: 2, count: 1 }, deadlineSeconds: 5, quorum: 2, perRound: 3, count: 4 } },
  {
    method: 'hacpo',
    clients: {
      groups: [
        { data: 'a.jsonl', model: 'gpt', count: 2, name: 'a' },
        { name: 'b', model: 'llama' },
      ],
    },
  },
];

/** A plugin that jobs may name. Resolving a job never builds it. */
export const PLUGINS = [{ name: 'residual', build() {} }];

/** Returns a list of `{ name, job, resolved }`. */
export async function resolveSampleJobs(release) {
  const load = (path) => import(pathToFileURL(join(release, 'dist', path)));
  const { checkJob, findMethod, methodNames } = await load('methods/registry.js');
  const { jobSchema } = await load('methods/job.js');
  const results = new Map();
  const refusals = [];

  async function add(name, sample, bases = BASE_JOBS) {
    const errors = new Set();
    for (const base of bases) {
      const job = { ...base, ...sample };
      try {
        results.set(JSON.stringify(job), { name, job, resolved: (await checkJob(job, PLUGINS)).job });
        return;
      } catch (error) {
        errors.add(error.message);
      }
    }
    refusals.push(`${name} ${JSON.stringify(sample)}: ${[...errors].join(' | ')}`);
  }

  for (const name of methodNames()) {
    const { options } = await findMethod(name);
    for (const [i, sample] of sampleSchema(options).entries())
      await add(`method ${name} ${i + 1}`, { method: { ...sample, name } });
  }
  // These hold models, which are sampled once, under `model`, or are covered by the jobs above and below.
  const { method, models, clients, server, verifier, ...sections } = jobSchema.shape;
  sections.server = server.unwrap().omit({ model: true });
  for (const [key, schema] of Object.entries(sections)) {
    for (const [i, sample] of sampleSchema(schema).entries()) {
      if (sample.name !== 'own') await add([key, sample.name, i + 1].filter(Boolean).join(' '), { [key]: sample });
    }
  }
  for (const [i, job] of WRITTEN_JOBS.entries()) await add(`written ${i + 1}`, job, [{}]);
  for (const file of readdirSync(join(release, 'examples'))
    .filter((name) => name.endsWith('.yaml'))
    .sort()) {
    await add(`example ${file}`, parse(readFileSync(join(release, 'examples', file), 'utf8')), [{}]);
  }
  if (refusals.length > 0) throw new Error(`The release refuses these samples:\n${refusals.join('\n')}`);
  return [...results.values()];
}
