import { loadTexts } from '../datasets/node/load-texts.js';
import { type AnyRows, type Dataset, select } from '../datasets/rows.js';
import { agree, type DataSchema } from '../datasets/schema.js';
import { type Described, describe } from '../datasets/statistics.js';
import type { TextExamples, Texts } from '../datasets/texts.js';
import { startOf } from '../methods/common/texts.js';
import { seededWeights } from '../methods/common/training.js';
import type { Domain } from '../methods/contract.js';
import { type Checkpoints, examplesOf, type Instance, instantiate } from '../methods/instance.js';
import { cohortRules, domainOf, type Job, modelKey, readingOf, SERVERS } from '../methods/job.js';
import { decodeWeights, fitWeights, schemaIn } from '../methods/model-file.js';
import { type ImportOptions, importCheckpoints, importNetwork, loadOwnData } from '../methods/node/inputs.js';
import { encodePool } from '../methods/pool.js';
import { importSupplies } from '../methods/ranking/node/provisions.js';
import { encodeProvisions, startingWeightsOf } from '../methods/ranking/zoo.js';
import type { CheckedJob } from '../methods/registry.js';
import { assetsOf } from '../models/language/checkpoint.js';
import { encoderAssets } from '../models/text/encoder.js';
import type { Classifier } from '../models/zoo.js';
import type { Asset } from '../shared/assets.js';
import { inputError } from '../shared/errors.js';
import { AssetFolder } from '../shared/node/asset-folder.js';
import { readInput } from '../shared/node/files.js';
import { digestOf } from '../shared/node/hash.js';
import { SeededRandom } from '../shared/random.js';
import { range } from '../shared/records.js';
import { SettingError } from '../shared/settings.js';
import type { Tensors } from '../shared/tensor.js';

/** What a simulation knows of its data beforehand. */
export interface Simulation {
  readonly clients: ReadonlySet<string>;
  /** Its clients' statistics, unless they hold text for a language model. */
  readonly pooled?: Described;
  readonly test?: AnyRows;
  readonly dataDigest: string;
}

/** A method with the server's data in its terms. */
interface Built {
  readonly instance: Instance;
  readonly test?: Domain['data'];
  readonly public?: TextExamples;
  startingWeights(): Promise<Tensors>;
}

/** All that the server has read for a job. */
export interface Inputs {
  /** With the graph of an ONNX model filled in. */
  readonly checked: CheckedJob;
  /** For the operator. */
  readonly notes: readonly string[];
  /** If it is known before any client has joined. */
  readonly schema?: Domain['schema'];
  readonly test?: AnyRows;
  readonly checkpoints: Checkpoints;
  /** The public pool, if clients need all of it, or a ranking model's provisions. */
  readonly pool?: Asset;
  /** The assets that clients may fetch, by digest. */
  readonly assetPaths: ReadonlyMap<string, string>;
  /** Of each file, by the job's key. */
  readonly digests: Readonly<Record<string, string>>;
  build(schema: Domain['schema']): Built;
}

/** The public pool, less any prompt that the server knows to be held out for testing. */
async function loadPool(job: Job, test?: AnyRows): Promise<{ pool: Texts; digest: string } | undefined> {
  if (!job.public) return undefined;
  if (!job.public.path && !job.public.generate) throw new SettingError(['public', 'path'], 'it must be given.');
  const { train, digest } = await loadTexts(job.public, new SeededRandom(job.seed, 'public'));
  const heldOut = new Set(test?.kind === 'language' ? test.records.map(({ prompt }) => JSON.stringify(prompt)) : []);
  const kept = range(train.records.length).filter((row) => !heldOut.has(JSON.stringify(train.records[row].prompt)));
  if (kept.length === 0) throw new SettingError(['public'], 'every one of its prompts is in the test data.');
  return { pool: select(train, kept), digest };
}

/**
 * Under differential privacy sites tell nothing about their data, so labels and scaling must come from the server's
 * own.
 */
function publicSchema(job: Job, own?: Dataset<AnyRows>): DataSchema | undefined {
  if (!job.privacy.dp) return undefined;
  if (own) return agree(describe(own as Dataset, job.data), readingOf(job));
  throw new SettingError(
    ['privacy', 'dp'],
    'sites then withhold their labels and column statistics, so the server needs data to take them from. Set server.data.',
  );
}

/** Reads every file that the job names, so that a bad one is found before the run folder is touched. */
export async function readInputs(
  written: CheckedJob,
  simulation: Simulation | undefined,
  importing: ImportOptions,
): Promise<Inputs> {
  const { checked, imported } = await importNetwork(written);
  const { job, definition } = checked;
  if (definition.pooled && cohortRules(job).count > 1) {
    throw inputError(
      `method: "${definition.name}" needs all the data in one place. Simulate it, or set clients.count to 1.`,
    );
  }
  const domain = domainOf(job);
  const own = job.server.data && (await loadOwnData(job, job.server.data));
  const test = own ? (own.test ?? own.train) : simulation?.test;
  const shared = domain === 'language' ? await loadPool(job, test) : undefined;
  const { supplies, saved } = checked.ranker ? await importSupplies(job, checked.ranker, importing) : {};
  const from =
    domain === 'classifier' && !imported && job.model.from
      ? { path: job.model.from, bytes: await readInput(job.model.from) }
      : undefined;
  const checkpoints = await importCheckpoints(job, importing);

  const build = (schema: Domain['schema']): Built => {
    const instance = instantiate(checked, schema, { checkpoints, pool: shared?.pool.records, supplies });
    const { model, groups, serverModel } = instance;
    const models = new Set([...(groups.size ? groups.values() : [model]), ...(serverModel ? [serverModel] : [])]);
    const given =
      model.kind === 'ranking'
        ? saved && fitWeights(saved.weights, model, saved.path)
        : from && decodeWeights(from.bytes, model as Classifier, from.path);
    return {
      instance,
      test: test && examplesOf(instance, test, models),
      public: shared && (examplesOf(instance, shared.pool, models) as TextExamples),
      async startingWeights() {
        if (model.kind === 'language') return startOf(job, model);
        return (
          imported?.weights ??
          given ??
          (model.kind === 'ranking' ? startingWeightsOf(job, model) : seededWeights(job, model))
        );
      },
    };
  };
  // A table's model that Covey trained before keeps its inputs, which new statistics would shift.
  const schema =
    domain !== 'classifier'
      ? { kind: domain }
      : ((from && schemaIn(from.bytes, from.path)) ??
        (simulation?.pooled ? agree(simulation.pooled, readingOf(job)) : publicSchema(job, own)));
  const early = schema && build(schema);
  early?.instance.budget?.open();

  const folder = new AssetFolder();
  const common = supplies
    ? encodeProvisions(supplies)
    : definition.needs?.pool && shared && encodePool(shared.pool.records);
  const pool = common ? await folder.add([common]) : undefined;
  // The server's own weights are not to be had.
  const assets = [...checkpoints].flatMap(([name, { manifest }]) =>
    name === SERVERS ? [manifest.tokenizer] : assetsOf(manifest),
  );
  const fingerprints = [...checkpoints].map(([name, { manifest }]) => [
    `the checkpoint of ${modelKey(name)}`,
    digestOf(JSON.stringify({ ...manifest, name: undefined })),
  ]);
  return {
    checked,
    notes: imported?.notes ?? [],
    schema,
    test,
    checkpoints,
    pool,
    assetPaths: new Map(
      [...assets, ...encoderAssets(supplies?.encoder), ...(pool ? [pool] : [])].map((asset) => [
        asset.digest,
        folder.pathOf(asset),
      ]),
    ),
    digests: {
      ...(simulation && { 'data.path': simulation.dataDigest }),
      ...(own && { 'server.data': own.digest }),
      ...(shared && { public: shared.digest }),
      ...(from && { 'model.from': digestOf(from.bytes) }),
      ...(supplies && { "the model's catalogue, encoder or base": (pool as Asset).digest }),
      ...(saved && { 'model.from': saved.digest }),
      ...(imported && { 'model.from': imported.digest }),
      ...Object.fromEntries(fingerprints),
    },
    build: (agreed) => early ?? build(agreed),
  };
}
