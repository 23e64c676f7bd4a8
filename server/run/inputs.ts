import { isDeepStrictEqual } from 'node:util';
import type { AnyRows } from '../../datasets/rows.js';
import type { ClientStatistics } from '../../datasets/statistics.js';
import type { TextExamples } from '../../datasets/text-records.js';
import type { JobAssets, MemoryNeed } from '../../domains/adapter.js';
import { getJobAdapter, getModelAdapter } from '../../domains/index.js';
import type { ImportedInputs, ImportHost } from '../../domains/node/adapter.js';
import { loadNodeAdapter } from '../../domains/node/index.js';
import type { Domain } from '../../federation/contract.js';
import { resolveCohortRules } from '../../federation/job.js';
import { encodeExamples, instantiateMethod, type MethodInstance } from '../../jobs/instance.js';
import { createImportOptions, loadLocalData } from '../../jobs/node/inputs.js';
import type { ResolvedJob } from '../../jobs/resolve.js';
import type { Asset, OfferedAsset } from '../../shared/assets.js';
import { inputError } from '../../shared/errors.js';
import { SettingError } from '../../shared/settings.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { type ClientRows, estimateRunMemory } from './memory-need.js';

/** What a simulation knows of its data beforehand. */
export interface SimulationInputs {
  readonly clients: ReadonlySet<string>;
  /** Its clients' statistics, if its kind of model has any. */
  readonly pooled?: ClientStatistics;
  readonly clientRows?: readonly ClientRows[];
  readonly test?: AnyRows;
  readonly validation?: AnyRows;
  readonly dataDigest: string;
  /** What was left out when its data was read. */
  readonly warnings?: readonly string[];
}

/** A method built for a schema, with the server's own data encoded for its model. */
interface BuiltMethod {
  readonly instance: MethodInstance;
  readonly test?: Domain['data'];
  readonly validation?: Domain['data'];
  readonly public?: TextExamples;
  startingWeights(): Promise<Tensors>;
}

/** All that the server has read for a job. */
export interface RunInputs {
  /** The job, with the graph of an ONNX model filled in. */
  readonly resolved: ResolvedJob;
  /** Warnings for the operator. */
  readonly notes: readonly string[];
  /** The data's schema, if it is known before any client has joined. */
  readonly schema?: Domain['schema'];
  readonly test?: AnyRows;
  readonly checkpoints: NonNullable<JobAssets['checkpoints']>;
  /** The public pool, if clients need all of it, or a ranking model's catalogue. */
  readonly sharedAsset?: Asset;
  /** The assets that clients may fetch, by digest. */
  readonly offeredAssets: ReadonlyMap<string, OfferedAsset>;
  /** The digest of each input, by the job's key for it. A resumed run must have the same. */
  readonly digests: Readonly<Record<string, string>>;
  /** Of the process that needs the most, if the kind of model has an estimate. */
  readonly memoryNeed?: MemoryNeed;
  /** The day that chat templates take for today, if any asks. */
  readonly date?: string;
  /** The method is built anew only for another schema. */
  buildMethod(schema: Domain['schema']): BuiltMethod;
}

function checkMethodCanValidate({ job, method, model }: MethodInstance): void {
  if (job.data.validationFraction && !method.evaluate)
    throw new SettingError(['data', 'validationFraction'], `"${job.method.name}" evaluates nothing.`);
  if (job.train.earlyStopping && getModelAdapter(model).trainsInStages?.(model))
    throw new SettingError(
      ['train', 'earlyStopping'],
      `"${job.model.name}" trains in stages, and could stop before the later ones. Use data.validationFraction alone.`,
    );
}

function buildMethod(
  resolved: ResolvedJob,
  schema: Domain['schema'],
  imported: ImportedInputs,
  { test, validation }: Pick<SimulationInputs, 'test' | 'validation'>,
): BuiltMethod {
  const instance = instantiateMethod(resolved, schema, imported.assets);
  imported.checkSchema?.(schema);
  checkMethodCanValidate(instance);
  const { job, model, groups, serverModel } = instance;
  const models = new Set([...(groups.size ? groups.values() : [model]), ...(serverModel ? [serverModel] : [])]);
  const givenWeights = imported.readWeights?.(model);
  return {
    instance,
    test: test && encodeExamples(instance, test, models),
    validation: validation && encodeExamples(instance, validation, models),
    public: imported.publicRows && (encodeExamples(instance, imported.publicRows, models) as TextExamples),
    startingWeights: async () => givenWeights ?? getJobAdapter(job).initialWeights(job, model),
  };
}

async function loadServerData(resolved: ResolvedJob) {
  const source = resolved.job.server.data;
  if (!source) return undefined;
  if (!source.path && !source.generate) throw inputError('server.data: give a path.');
  return loadLocalData(resolved, source);
}

/** Reads every file that the job names, so that a bad one is found before anything is stored. */
export async function readRunInputs(
  submittedJob: ResolvedJob,
  simulation: SimulationInputs | undefined,
  host: ImportHost,
): Promise<RunInputs> {
  const { job, definition } = submittedJob;
  if (definition.pooled && resolveCohortRules(job).count > 1) {
    throw inputError(
      `method: "${definition.name}" needs all the data in one place. Simulate it, or set clients.count to 1.`,
    );
  }
  const own = await loadServerData(submittedJob);
  const test = own ? (own.test ?? own.train) : simulation?.test;
  const adapter = await loadNodeAdapter(job);
  const serverData = { own, test, clientStatistics: simulation?.pooled };
  const imported = await adapter.importInputs(submittedJob, serverData, createImportOptions(submittedJob, host));

  const resolved = { ...submittedJob, job: imported.job };
  const { schema, sharedAsset, downloads = [] } = imported;
  const heldOut = { test, validation: simulation?.validation };
  let built = schema && buildMethod(resolved, schema, imported, heldOut);
  if (imported.standInSchema) instantiateMethod(resolved, imported.standInSchema, imported.assets);
  // This throws if no amount of noise meets the privacy budget.
  built?.instance.accountant?.initialSpent();

  const offered = sharedAsset ? [...downloads, sharedAsset] : downloads;
  return {
    resolved,
    notes: [simulation?.warnings, own?.train.warnings, imported.notes].flatMap((each) => each ?? []),
    schema,
    test,
    checkpoints: imported.assets.checkpoints ?? new Map(),
    sharedAsset,
    offeredAssets: new Map(offered.map((asset) => [asset.digest, asset])),
    digests: {
      ...(simulation && { 'data.path': simulation.dataDigest }),
      ...(own && { 'server.data': own.digest }),
      ...imported.digests,
    },
    memoryNeed: built && (await estimateRunMemory(built.instance, test, simulation?.clientRows)),
    date: imported.date,
    buildMethod(agreedSchema) {
      // A stored run keeps its schema, though the same data may give another one in this version.
      if (!built || !isDeepStrictEqual(built.instance.schema, agreedSchema))
        built = buildMethod(resolved, agreedSchema, imported, heldOut);
      return built;
    },
  };
}
