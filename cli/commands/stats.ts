import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type ColumnSummary, type DataSummary, summarizeData } from '../../datasets/pooled-column-summary.js';
import { buildSchema } from '../../datasets/schema.js';
import type { ClientStatistics } from '../../datasets/statistics.js';
import { getJobAdapter } from '../../domains/index.js';
import { getReadOptions } from '../../federation/job.js';
import { readJobFile } from '../../jobs/node/job-file.js';
import { loadPlugins } from '../../jobs/node/plugins.js';
import { resolveWrittenJob } from '../../jobs/node/resolve.js';
import { type ResolvedJob, resolveJob } from '../../jobs/resolve.js';
import { startServer } from '../../server/server.js';
import { isRunFolder, readStatus } from '../../server/storage/run-folder.js';
import { readStatistics } from '../../server/storage/statistics-file.js';
import { inputError } from '../../shared/errors.js';
import { pluralize } from '../../shared/format.js';
import { isRecord, pickBy } from '../../shared/objects.js';
import { toPrintable } from '../../shared/printable.js';
import { computePopulationStatistics, loadPopulation } from '../../simulations/client-datasets.js';
import { simulate } from '../../simulations/simulate.js';
import { formatTable } from '../format.js';
import { interrupt } from '../interrupt.js';
import { showModelTables } from '../model-tables.js';
import type { Output } from '../output.js';
import { ServerDisplay, showListenAddress } from '../server-display.js';
import { frontendOptions, type ServerFlags } from '../server-flags.js';

interface StatsFlags extends Partial<ServerFlags> {
  histograms?: boolean;
  quantiles?: boolean;
}

const MAX_SHOWN_VALUES = 4;
/** The options of the method `stats`, which this command also takes beside the name of another method. */
const SUMMARY_KEYS = ['histograms', 'quantiles', 'kaplanMeier'];

/** Which of the model's inputs a column becomes. */
function formatInputRange(first: number | undefined, count: number): string {
  if (first === undefined) return '-';
  return count > 1 ? `${first}..${first + count - 1}` : String(first);
}

function formatColumnRow({
  name,
  type,
  missing,
  mean = 0,
  deviation = 0,
  values,
  withheld,
  reason,
  input,
  inputs = 0,
}: ColumnSummary) {
  const roundForDisplay = (value: number) => Number(value.toPrecision(5));
  const valueCounts = Object.entries(values ?? {}).sort((a, b) => b[1] - a[1]);
  const parts = [
    ...valueCounts.slice(0, MAX_SHOWN_VALUES).map(([value, rows]) => `${value} (${rows})`),
    ...(valueCounts.length > MAX_SHOWN_VALUES ? [`${valueCounts.length - MAX_SHOWN_VALUES} more`] : []),
    ...(withheld ? [`${pluralize(withheld, 'row')} withheld${reason ? ` (${reason})` : ''}`] : []),
  ];
  const content = values ? parts.join(', ') : `mean ${roundForDisplay(mean)}, deviation ${roundForDisplay(deviation)}`;
  return [name, type, String(missing), formatInputRange(input, inputs), content].map(toPrintable);
}

function showStatistics(output: Output, summary: DataSummary): void {
  const { rows, shape, label, columns } = summary;
  output.record({ event: 'statistics', ...summary });
  const lines = [...(label ? [{ ...label, name: `${label.name} (label)` }] : []), ...columns].map(formatColumnRow);
  output.print(formatTable([['column', 'type', 'missing', 'inputs', 'values'], ...lines], 'left'));
  output.print(
    `\n${pluralize(rows, label ? 'training row' : 'row')}.${label ? ` A model takes examples of shape [${shape.join(', ')}].` : ''}`,
  );
}

/** Shows a run's statistics and, if its method was `stats`, the tables that it made. */
async function showRun(output: Output, folder: string): Promise<void> {
  showStatistics(output, await readStatistics(folder));
  const { statistics = [] } = (await readStatus(folder)).history.at(-1)?.tables ?? {};
  if (statistics.length > 0) output.print('');
  showModelTables(output, statistics, Infinity);
}

/** Counts in bins need a round of the protocol, so that small ones are withheld just as real sites withhold them. */
async function showSimulation(output: Output, { job }: ResolvedJob, plugins: StatsFlags['plugin']): Promise<void> {
  const out = await mkdtemp(join(tmpdir(), 'covey-stats-'));
  try {
    await simulate({
      job,
      out,
      plugins,
      backend: 'cpu',
      workers: 1,
      signal: interrupt.signal,
      onEvent: (event) => event.event === 'warning' && output.log(`Warning: ${event.message}`),
    });
    await showRun(output, out);
  } finally {
    await rm(out, { recursive: true, force: true });
  }
}

/** Takes the options of `stats` out of a job's `method`. A job with times and no method is taken to be one of `stats`. */
function splitMethod({ method = {}, data }: Record<string, unknown>, { histograms, quantiles }: StatsFlags) {
  const keys = isRecord(method) ? method : { name: method };
  const hasTimes = isRecord(data) && (data.time ?? data.event) !== undefined;
  const summaries = { histograms, quantiles, ...pickBy(keys, (_, key) => SUMMARY_KEYS.includes(key)) };
  return {
    method: { ...(hasTimes && { name: 'stats' }), ...pickBy(keys, (_, key) => !SUMMARY_KEYS.includes(key)) },
    summaries: pickBy(summaries, (value) => value !== undefined),
  };
}

async function collectFromSites(output: Output, job: ResolvedJob, flags: ServerFlags) {
  const display = new ServerDisplay(output.forSideRun());
  const server = await startServer({
    ...frontendOptions(flags),
    job,
    onEvent: (event) => event.event !== 'round' && display.show(event),
  });
  showListenAddress(output, server, flags);
  await server.finished.finally(() => display.end()).finally(() => server.drain());
  await showRun(output, flags.out);
}

export async function run(output: Output, source: string, flags: StatsFlags): Promise<void> {
  if (isRunFolder(source) && (flags.histograms || flags.quantiles))
    throw inputError('A run folder has only what its sites were asked. For more, give the data or a job file.');
  if (isRunFolder(source)) return showRun(output, source);
  const isJob = /\.ya?ml$/i.test(source);
  const { listen, out } = flags;
  if (listen ? !out || !isJob : out)
    throw inputError('To ask real sites, give a job file with both --listen and --out.');
  const dataOverrides = isJob ? [] : [`data.path=${JSON.stringify(source)}`, 'clients.count=1'];
  const { written, locate } = await readJobFile(
    isJob ? source : undefined,
    [...dataOverrides, ...(flags.set ?? [])],
    'deployment',
  );
  try {
    const plugins = await loadPlugins(flags.plugin);
    const { method, summaries } = splitMethod(written, flags);
    const { job: fullJob } = await resolveWrittenJob({ ...written, method }, plugins);
    const { readsAsTable, noun } = getJobAdapter(fullJob);
    if (!readsAsTable) throw inputError(`${source} trains ${noun}, and statistics are of tables and images.`);
    // With a label, these are the statistics that training would have. With none, all rows count, and every column has
    // its rare values withheld.
    const { seed, clients, privacy, evaluate } = fullJob;
    const { label, time } = fullJob.data;
    const data = label ? fullJob.data : { ...fullJob.data, label: time ? undefined : false, testFraction: 0 };
    const statsJob = await resolveJob(
      {
        method: { name: 'stats', ...summaries },
        seed,
        data,
        privacy,
        evaluate,
        clients: { ...clients, groups: undefined },
      },
      plugins,
    );
    if (listen) return await collectFromSites(output, statsJob, flags as ServerFlags);
    if (time || Object.keys(summaries).length > 0) return await showSimulation(output, statsJob, flags.plugin);
    const population = await loadPopulation(statsJob.job, { plugins });
    for (const message of population.warnings) output.log(`Warning: ${message}`);
    const globalStatistics = computePopulationStatistics(statsJob.job, population) as ClientStatistics;
    showStatistics(output, summarizeData(globalStatistics, buildSchema(globalStatistics, getReadOptions(fullJob))));
  } catch (error) {
    throw locate(error);
  }
}
