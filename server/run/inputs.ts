import { loadTexts } from '../../datasets/node/load-texts.js';
import { type AnyRows, type Dataset, subsetRows } from '../../datasets/rows.js';
import { buildSchema, type DataSchema } from '../../datasets/schema.js';
import { type ClientStatistics, computeStatistics } from '../../datasets/statistics.js';
import type { TextExamples, TextRows } from '../../datasets/text-records.js';
import { encodePublicPool } from '../../domains/language/public-pool.js';
import { initialLanguageWeights } from '../../domains/language/training.js';
import { encodeRankerAssets } from '../../domains/ranking/assets.js';
import { importRankerAssets } from '../../domains/ranking/node/assets.js';
import type { Domain } from '../../federation/contract.js';
import {
  describeModelKey,
  getJobDomain,
  getReadOptions,
  type Job,
  resolveCohortRules,
  SERVER_MODEL_KEY,
} from '../../federation/job.js';
import { type Checkpoints, encodeExamples, instantiateMethod, type MethodInstance } from '../../jobs/instance.js';
import {
  type CheckpointImportOptions,
  importCheckpoints,
  importOnnxNetwork,
  loadLocalData,
} from '../../jobs/node/inputs.js';
import type { ResolvedJob } from '../../jobs/registry.js';
import { checkWeights, decodeWeights, readTableSchema } from '../../jobs/saved-model.js';
import type { Classifier } from '../../models/classifiers/zoo.js';
import { listCheckpointAssets } from '../../models/language/checkpoint.js';
import { seededInitialWeights } from '../../models/nn/layer.js';
import { initRankerWeights } from '../../models/ranking/build.js';
import { listEncoderAssets } from '../../models/text/encoder.js';
import type { Asset } from '../../shared/assets.js';
import { inputError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import { AssetFolder } from '../../shared/node/asset-folder.js';
import { readInput } from '../../shared/node/files.js';
import { sha256Sync } from '../../shared/node/hash.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { SettingError } from '../../shared/settings.js';
import type { Tensors } from '../../shared/tensor/tensor.js';

/** What a simulation knows of its data beforehand. */
export interface SimulationInputs {
  readonly clients: ReadonlySet<string>;
  /** Its clients' statistics, unless they hold text for a language model. */
  readonly pooled?: ClientStatistics;
  readonly test?: AnyRows;
  readonly dataDigest: string;
}

/** A method with the server's data in its terms. */
interface BuiltMethod {
  readonly instance: MethodInstance;
  readonly test?: Domain['data'];
  readonly public?: TextExamples;
  startingWeights(): Promise<Tensors>;
}

/** All that the server has read for a job. */
export interface RunInputs {
  /** With the graph of an ONNX model filled in. */
  readonly checked: ResolvedJob;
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
  build(schema: Domain['schema']): BuiltMethod;
}

/** The public pool, less any prompt that the server knows to be held out for testing. */
async function loadPublicPool(job: Job, test?: AnyRows): Promise<{ pool: TextRows; digest: string } | undefined> {
  if (!job.public) return undefined;
  if (!job.public.path && !job.public.generate) throw new SettingError(['public', 'path'], 'it must be given.');
  const { train, digest } = await loadTexts(job.public, new SeededRandom(job.seed, 'public'));
  const heldOut = new Set(test?.kind === 'language' ? test.records.map(({ prompt }) => JSON.stringify(prompt)) : []);
  const keptRows = range(train.records.length).filter((row) => !heldOut.has(JSON.stringify(train.records[row].prompt)));
  if (keptRows.length === 0) throw new SettingError(['public'], 'every one of its prompts is in the test data.');
  return { pool: subsetRows(train, keptRows), digest };
}

/**
 * Under differential privacy sites tell nothing about their data, so labels and scaling must come from the server's
 * own.
 */
function buildPublicSchema(job: Job, serverData?: Dataset<AnyRows>): DataSchema | undefined {
  if (!job.privacy.dp) return undefined;
  if (serverData) return buildSchema(computeStatistics(serverData as Dataset, job.data), getReadOptions(job));
  throw new SettingError(
    ['privacy', 'dp'],
    'sites then withhold their labels and column statistics, so the server needs data to take them from. Set server.data.',
  );
}

/** Reads every file that the job names, so that a bad one is found before the run folder is touched. */
export async function readRunInputs(
  submittedJob: ResolvedJob,
  simulation: SimulationInputs | undefined,
  importOptions: CheckpointImportOptions,
): Promise<RunInputs> {
  const { checked, imported } = await importOnnxNetwork(submittedJob);
  const { job, definition } = checked;
  if (definition.pooled && resolveCohortRules(job).count > 1) {
    throw inputError(
      `method: "${definition.name}" needs all the data in one place. Simulate it, or set clients.count to 1.`,
    );
  }
  const domain = getJobDomain(job);
  const serverData = job.server.data && (await loadLocalData(job, job.server.data));
  const test = serverData ? (serverData.test ?? serverData.train) : simulation?.test;
  const publicPool = domain === 'language' ? await loadPublicPool(job, test) : undefined;
  const { supplies, saved } = checked.ranker ? await importRankerAssets(job, checked.ranker, importOptions) : {};
  const startingFile =
    domain === 'classifier' && !imported && job.model.from
      ? { path: job.model.from, bytes: await readInput(job.model.from) }
      : undefined;
  const checkpoints = await importCheckpoints(job, importOptions);

  const build = (schema: Domain['schema']): BuiltMethod => {
    const instance = instantiateMethod(checked, schema, { checkpoints, pool: publicPool?.pool.records, supplies });
    const { model, groups, serverModel } = instance;
    const models = new Set([...(groups.size ? groups.values() : [model]), ...(serverModel ? [serverModel] : [])]);
    const loadedWeights =
      model.kind === 'ranking'
        ? saved && checkWeights(saved.weights, model, saved.path)
        : startingFile && decodeWeights(startingFile.bytes, model as Classifier, startingFile.path);
    return {
      instance,
      test: test && encodeExamples(instance, test, models),
      public: publicPool && (encodeExamples(instance, publicPool.pool, models) as TextExamples),
      async startingWeights() {
        if (model.kind === 'language') return initialLanguageWeights(job, model);
        return (
          imported?.weights ??
          loadedWeights ??
          (model.kind === 'ranking' ? initRankerWeights(job, model) : seededInitialWeights(job, model))
        );
      },
    };
  };
  // A table's model that Covey trained before keeps its inputs, which new statistics would shift.
  const schema =
    domain !== 'classifier'
      ? { kind: domain }
      : ((startingFile && readTableSchema(startingFile.bytes, startingFile.path)) ??
        (simulation?.pooled
          ? buildSchema(simulation.pooled, getReadOptions(job))
          : buildPublicSchema(job, serverData)));
  const prebuilt = schema && build(schema);
  prebuilt?.instance.accountant?.initialSpent();

  const folder = new AssetFolder();
  const sharedAssetBytes = supplies
    ? encodeRankerAssets(supplies)
    : definition.needs?.pool && publicPool && encodePublicPool(publicPool.pool.records);
  const pool = sharedAssetBytes ? await folder.add([sharedAssetBytes]) : undefined;
  // The server's own weights are not to be had.
  const assets = [...checkpoints].flatMap(([name, { manifest }]) =>
    name === SERVER_MODEL_KEY ? [manifest.tokenizer] : listCheckpointAssets(manifest),
  );
  const fingerprints = [...checkpoints].map(([name, { manifest }]) => [
    `the checkpoint of ${describeModelKey(name)}`,
    sha256Sync(JSON.stringify({ ...manifest, name: undefined })),
  ]);
  return {
    checked,
    notes: imported?.notes ?? [],
    schema,
    test,
    checkpoints,
    pool,
    assetPaths: new Map(
      [...assets, ...listEncoderAssets(supplies?.encoder), ...(pool ? [pool] : [])].map((asset) => [
        asset.digest,
        folder.filePath(asset),
      ]),
    ),
    digests: {
      ...(simulation && { 'data.path': simulation.dataDigest }),
      ...(serverData && { 'server.data': serverData.digest }),
      ...(publicPool && { public: publicPool.digest }),
      ...(startingFile && { 'model.from': sha256Sync(startingFile.bytes) }),
      ...(supplies && { "the model's catalogue, encoder or base": (pool as Asset).digest }),
      ...(saved && { 'model.from': saved.digest }),
      ...(imported && { 'model.from': imported.digest }),
      ...Object.fromEntries(fingerprints),
    },
    build: (agreedSchema) => prebuilt ?? build(agreedSchema),
  };
}
