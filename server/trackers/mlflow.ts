import { isRecord } from '../../shared/objects.js';
import { MlflowApi, MlflowError } from './mlflow-api.js';
import type { RunOutcome, TrackedRound, TrackedRun, Tracker, TrackerSession } from './tracker.js';

export interface MlflowOptions {
  /** The tracking server's address. Credentials come from the environment. */
  readonly url: string;
  /** By default `$MLFLOW_EXPERIMENT_NAME`, or else "covey". It is created if need be. */
  readonly experiment?: string;
}

// MLflow keeps these two, so that any server can resume the run with no record of its own.
const RUN_ID_TAG = 'covey.runId';
const LAST_ROUND_TAG = 'covey.round';

// The limits of the API. Servers since version 2.8 take longer parameters.
const MAX_METRICS_PER_BATCH = 900;
const MAX_PARAMS_PER_BATCH = 100;
const MAX_KEY_LENGTH = 250;
const MAX_PARAM_LENGTH = 500;

const STATUSES: Record<RunOutcome, string> = { finished: 'FINISHED', failed: 'FAILED', stopped: 'KILLED' };

interface KeyValue {
  readonly key: string;
  readonly value: string;
}

interface MlflowRun {
  readonly info: { readonly run_id: string; readonly status: string };
  readonly data?: { readonly params?: readonly KeyValue[]; readonly tags?: readonly KeyValue[] };
}

/** MLflow refuses a whole batch for one key that has other characters, or that is no plain relative path. */
const toKey = (name: string) =>
  name
    .slice(0, MAX_KEY_LENGTH)
    .split('/')
    .map((part) => part.replace(/[^\p{L}\p{N}_. -]|^\.|^$/gu, '_'))
    .join('/');

/** A job's settings under dotted keys, such as `train.optimizer.lr`. */
function flattenSettings(value: unknown, path: readonly string[] = []): KeyValue[] {
  if (value === undefined) return [];
  if (isRecord(value)) return Object.entries(value).flatMap(([key, each]) => flattenSettings(each, [...path, key]));
  const text = typeof value === 'string' ? value : JSON.stringify(value);
  const shortText = text.length > MAX_PARAM_LENGTH ? `${[...text].slice(0, MAX_PARAM_LENGTH - 3).join('')}...` : text;
  return [{ key: toKey(path.join('.')), value: shortText }];
}

const toMetrics = ({ round, timeMs, scalars }: TrackedRound) =>
  Object.entries(scalars).map(([name, value]) => ({
    key: toKey(name),
    // JSON has no NaN or Infinity, and Protocol Buffers take them as text.
    value: Number.isFinite(value) ? value : String(value),
    timestamp: Math.round(timeMs),
    step: round,
  }));

const ignoreCode = (code: string) => (error: unknown) => {
  if (!(error instanceof MlflowError && error.code === code)) throw error;
  return undefined;
};

async function findOrCreateExperiment(api: MlflowApi, name: string, signal: AbortSignal): Promise<string> {
  type Reply = { experiment: { experiment_id: string; lifecycle_stage: string } };
  const find = () => api.get<Reply>('experiments/get-by-name', { experiment_name: name }, signal);
  let found = await find().catch(ignoreCode('RESOURCE_DOES_NOT_EXIST'));
  if (!found) {
    // Another run may be creating it too.
    await api.post('experiments/create', { name }, signal).catch(ignoreCode('RESOURCE_ALREADY_EXISTS'));
    found = await find();
  }
  if (found.experiment.lifecycle_stage === 'deleted')
    throw new Error(`its experiment "${name}" has been deleted. Restore it, or choose another --mlflow-experiment`);
  return found.experiment.experiment_id;
}

async function findOrCreateRun(api: MlflowApi, experimentId: string, run: TrackedRun, signal: AbortSignal) {
  const search = { experiment_ids: [experimentId], filter: `tags.\`${RUN_ID_TAG}\` = '${run.id}'`, max_results: 1 };
  const { runs } = await api.post<{ runs?: MlflowRun[] }>('runs/search', search, signal);
  if (runs?.length) return runs[0];
  const tags = flattenSettings({ ...run.tags, [RUN_ID_TAG]: run.id });
  const request = { experiment_id: experimentId, run_name: run.name, start_time: Date.now(), tags };
  return (await api.post<{ run: MlflowRun }>('runs/create', request, signal)).run;
}

async function openSession(api: MlflowApi, experiment: string, run: TrackedRun, signal: AbortSignal) {
  const experimentId = await findOrCreateExperiment(api, experiment, signal);
  const { info, data } = await findOrCreateRun(api, experimentId, run, signal);
  const logBatch = (batch: object, signal: AbortSignal) =>
    api.post('runs/log-batch', { run_id: info.run_id, ...batch }, signal);
  let { status } = info;
  const updateRun = async (update: { status: string; end_time?: number }, signal: AbortSignal) => {
    if (update.status !== status) await api.post('runs/update', { run_id: info.run_id, ...update }, signal);
    status = update.status;
  };

  // A parameter can never change, and a resumed run may have more rounds. So `rounds` is a tag.
  const { rounds: roundCount, ...settings } = run.job;
  const loggedKeys = new Set(data?.params?.map(({ key }) => key));
  const params = flattenSettings(settings).filter(({ key }) => !loggedKeys.has(key));
  while (params.length > 0) await logBatch({ params: params.splice(0, MAX_PARAMS_PER_BATCH) }, signal);

  return {
    lastRound: Number(data?.tags?.find(({ key }) => key === LAST_ROUND_TAG)?.value) || 0,
    async write(rounds, signal) {
      await updateRun({ status: 'RUNNING' }, signal);
      const metrics = rounds.flatMap(toMetrics);
      while (metrics.length > MAX_METRICS_PER_BATCH)
        await logBatch({ metrics: metrics.splice(0, MAX_METRICS_PER_BATCH) }, signal);
      const tags = flattenSettings({ [LAST_ROUND_TAG]: rounds[rounds.length - 1].round, 'covey.rounds': roundCount });
      await logBatch({ metrics, tags }, signal);
    },
    end: (outcome, signal) => updateRun({ status: STATUSES[outcome], end_time: Date.now() }, signal),
  } satisfies TrackerSession;
}

export function createMlflowTracker({ url, experiment }: MlflowOptions): Tracker {
  const api = new MlflowApi(url);
  const experimentName = experiment || process.env.MLFLOW_EXPERIMENT_NAME || 'covey';
  return {
    description: `MLflow at ${api.baseUrl}`,
    open: (run, signal) => openSession(api, experimentName, run, signal),
  };
}
