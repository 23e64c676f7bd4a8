import { getObjective } from '../../datasets/objectives/index.js';
import type { TestScores } from '../../datasets/objectives/test-sums.js';
import type { DataSchema } from '../../datasets/schema.js';
import { readSavedClassifier } from '../../domains/classification/node/open-classifier.js';
import { evaluateFile } from '../../domains/classification/node/saved-model.js';
import { isSavedClassifier } from '../../domains/node/index.js';
import { readJobFile } from '../../jobs/node/job-file.js';
import { loadPlugins } from '../../jobs/node/plugins.js';
import { createMethodFinder } from '../../jobs/plugin-registry.js';
import { readSourceUrl } from '../../jobs/read-source-url.js';
import { resolveJob } from '../../jobs/resolve.js';
import { openEngine } from '../../kernels/node/open-engine.js';
import { startServer } from '../../server/server.js';
import { checkRunHasModel } from '../../server/storage/run-files.js';
import { isRunFolder, readStatus } from '../../server/storage/run-folder.js';
import { inputError } from '../../shared/errors.js';
import { isRecord, pickBy } from '../../shared/objects.js';
import type { Output } from '../output.js';
import { formatResultTables, formatScoreTables, type MethodResult } from '../result-tables.js';
import { ServerDisplay, showListenAddress } from '../server-display.js';
import { frontendOptions, type ServerFlags } from '../server-flags.js';

interface EvaluateFlags extends Partial<ServerFlags> {
  data?: string;
  label?: string;
  positive?: string;
  threshold?: number;
}

type Evaluation = TestScores & Pick<MethodResult, 'clientMetrics'>;

const SITE_FLAGS = ['out', 'set', 'tlsCert', 'tlsKey', 'plaintext', 'inviteOnly', 'allowOrigin'] as const;

/** What a run's job says of the sites and their data. Its seed gives each site the test rows that it had then. */
async function readSiteSettings(output: Output, folder: string) {
  const { seed, data, clients, privacy, evaluate } = (await readStatus(folder)).job;
  if (privacy.dp) output.log("The run had differential privacy, which does not cover the sites' scores.");
  if (privacy.dp?.unit)
    output.log('Its sites held no rows out, so one without a test file is scored on rows that it trained on.');
  return {
    seed,
    data,
    clients: { count: clients.count, deadlineSeconds: clients.deadlineSeconds },
    privacy: { secureAggregation: privacy.secureAggregation },
    evaluate: { positive: evaluate.positive, threshold: evaluate.threshold },
  };
}

/** With no run to go by: the keys of `data` by which sites find the model's labels. */
function listLabelKeys(schema: DataSchema) {
  const { objective, reading } = schema;
  const { label, labelColumns, labelSeparator, masks, window, entity, time, event } = reading ?? {};
  const labels = getObjective(schema).listLabelsToRead?.(schema);
  const keys = { label, task: objective, labels, labelColumns, labelSeparator, masks, window, entity, time, event };
  return pickBy(keys, (value) => value !== undefined);
}

/** The keys of `overrides` win, at any depth, unless they are undefined. */
function mergeSettings(base: unknown, overrides: unknown): unknown {
  if (!isRecord(base) || !isRecord(overrides)) return overrides ?? base;
  const keys = Object.keys({ ...base, ...overrides });
  return Object.fromEntries(keys.map((key) => [key, mergeSettings(base[key], overrides[key])]));
}

async function evaluateLocally(output: Output, model: string, data: string, flags: EvaluateFlags): Promise<Evaluation> {
  const settings = isRunFolder(model) ? (await readStatus(model)).job.evaluate : undefined;
  const { label, positive = settings?.positive, threshold = settings?.threshold } = flags;
  const plugins = await loadPlugins(flags.plugin);
  const source = (await readSourceUrl(data, plugins)) ?? data;
  const options = { label, positive, threshold, findMethod: createMethodFinder(plugins) };
  const engine = await openEngine(flags);
  if (engine.info.advice) output.log(engine.info.advice);
  const { warnings, ...scores } = await evaluateFile(engine, model, source, options).finally(() => engine.close());
  for (const warning of warnings) output.log(warning);
  return { ...scores, clientMetrics: {} };
}

async function evaluateAcrossSites(output: Output, model: string, flags: EvaluateFlags): Promise<Evaluation> {
  const { label, positive, threshold } = flags;
  const plugins = await loadPlugins(flags.plugin);
  const { path, schema } = await readSavedClassifier(model, undefined, createMethodFinder(plugins));
  const base = isRunFolder(model) ? await readSiteSettings(output, model) : { data: listLabelKeys(schema) };
  const { written, locate } = await readJobFile(undefined, flags.set ?? [], 'deployment');
  const fixed = { method: 'evaluate', model: { from: path }, data: { label }, evaluate: { positive, threshold } };
  try {
    const job = await resolveJob(mergeSettings(mergeSettings(base, written), fixed), plugins);
    const display = new ServerDisplay(output.forSideRun());
    const server = await startServer({
      ...frontendOptions(flags as ServerFlags),
      job,
      onEvent: (event) => event.event !== 'round' && display.show(event),
    });
    showListenAddress(output, server, flags as ServerFlags);
    if (server.resumedAfter > 0)
      output.log(`${flags.out} already holds these scores. To ask again, give another --out.`);
    const { last } = await server.finished.finally(() => display.end()).finally(() => server.drain());
    if (Object.keys(last.metrics).length === 0)
      throw inputError('No site had test rows. To score all of their rows, add --set data.testFraction=0.');
    return { metrics: last.metrics, tables: last.tables, clientMetrics: last.clientMetrics };
  } catch (error) {
    throw locate(error);
  }
}

export async function run(output: Output, model: string, flags: EvaluateFlags): Promise<void> {
  checkRunHasModel(model);
  const { data, listen, out } = flags;
  if ((data === undefined) === (listen === undefined) || (listen && !out))
    throw inputError('Give either --data, or to ask real sites both --listen and --out.');
  if (data !== undefined && SITE_FLAGS.some((flag) => flags[flag] !== undefined))
    throw inputError('--out, --set and the flags of a server go with --listen, not with --data.');
  if (!(await isSavedClassifier(model)))
    throw inputError(`${model} is a language, ranking or external model, and only a classifier can be evaluated.`);

  const evaluation = await (data === undefined
    ? evaluateAcrossSites(output, model, flags)
    : evaluateLocally(output, model, data, flags));
  const { metrics, clientMetrics, tables } = evaluation;
  output.record({ event: 'evaluation', metrics, clientMetrics, ...tables });
  output.print(formatResultTables([{ ...evaluation, method: 'the model' }]));
  for (const table of formatScoreTables(tables)) output.print(`${table}\n`);
}
