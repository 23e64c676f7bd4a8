import { basename, join } from 'node:path';
import { parseSourceUrl } from '../../datasets/data-source.js';
import { getJobAdapter } from '../../domains/index.js';
import { formatRoundCount } from '../../federation/schedule.js';
import { chooseRunName, readJobFile } from '../../jobs/node/job-file.js';
import { loadPlugins } from '../../jobs/node/plugins.js';
import { resolveWrittenJob } from '../../jobs/node/resolve.js';
import { addBaselineToReport } from '../../server/report/baseline.js';
import { describeKeptRound } from '../../server/run/best-round.js';
import { isRunFolder } from '../../server/storage/run-folder.js';
import { formatDuration, pluralize } from '../../shared/format.js';
import { total } from '../../shared/math.js';
import { type SimulateOptions, type SimulationStartedEvent, simulate } from '../../simulations/simulate.js';
import { type JobFlags, spoolBytes } from '../flags.js';
import { interrupt } from '../interrupt.js';
import { showModelTables } from '../model-tables.js';
import type { Output } from '../output.js';
import { RoundProgress, recordDone, showBackend } from '../progress.js';
import { formatResultTables } from '../result-tables.js';
import { type TrackerFlags, trackerOptions } from '../tracker-flags.js';

interface SimulateFlags extends JobFlags, TrackerFlags, Pick<SimulateOptions, 'launcher' | 'sbatch' | 'listen'> {
  workers?: number;
  baseline?: string;
  leakage?: boolean;
}

const BASELINE_METRICS = ['accuracy', 'passAt1', 'rmse', 'auc', 'mrr', 'ndcg10', 'hr10'];

/** The two bounds combine no updates, so there is nothing in them to protect or compress. */
function toBaselineJob(written: Record<string, unknown>, method: string) {
  const { privacy: _privacy, aggregation: _aggregation, compression: _compression, ...unprotected } = written;
  return { ...(['local', 'central'].includes(method) ? unprotected : written), method };
}

function describeData({ path, generate }: SimulationStartedEvent['job']['data']): string {
  // A data source's location may hold a password.
  const url = parseSourceUrl(path);
  if (url) return `the data source "${url.name}"`;
  return path ?? (generate ? `the ${generate.name}` : 'the embedded e-mail corpus');
}

function showRunHeader(output: Output, { job, schema, clients, backend, workers }: SimulationStartedEvent): void {
  const hasGroupData = job.clients.groups?.some((group) => group.data);
  const source = hasGroupData ? "the groups' data" : describeData(job.data);
  const rows = `${pluralize(total([...clients.values()]), 'row')} of ${source}`;
  const task = getJobAdapter(job).describeTask?.(schema);
  output.print(
    `Training with ${job.method.name} for ${formatRoundCount(job.rounds)}, on ${rows}${task ? ` (${task})` : ''}`,
  );
  output.print(`Clients: ${clients.size}${hasGroupData ? '' : `, split by ${job.data.partition.name}`}`);
  showBackend(output, backend, `, ${pluralize(workers, 'worker')}`);
}

export async function run(output: Output, path: string | undefined, flags: SimulateFlags): Promise<void> {
  const { written, locate } = await readJobFile(path, flags.set ?? [], 'simulation');
  try {
    const loadedPlugins = await loadPlugins(flags.plugin);
    const resolved = await resolveWrittenJob(written, loadedPlugins);
    const { job, definition } = resolved;
    const writtenBaseline =
      flags.baseline && toBaselineJob({ ...written, ...(definition.model && { model: job.model }) }, flags.baseline);
    const baseline = writtenBaseline && (await resolveWrittenJob(writtenBaseline, loadedPlugins)).job;
    const out =
      flags.out ??
      join(
        'runs',
        chooseRunName(path ?? 'spam', resolved, (name) => isRunFolder(join('runs', name))),
      );

    let clientSizes: SimulationStartedEvent['clients'] | undefined;
    const runSimulation = async (jobToRun: object, method: string, folder: string, progress: RoundProgress) => {
      const { backend, threads, memory, workers, launcher, sbatch, listen, plugin: plugins } = flags;
      const result = await simulate({
        job: jobToRun,
        out: folder,
        backend,
        threads,
        memory,
        workers,
        plugins,
        launcher,
        sbatch,
        listen,
        signal: interrupt.signal,
        maxSpoolBytes: spoolBytes(flags),
        trackers: trackerOptions(flags),
        leakage: flags.leakage && jobToRun === written,
        onEvent(event) {
          if (event.event !== 'started') return progress.show(event);
          if (!clientSizes) showRunHeader(output, event);
          clientSizes ??= event.clients;
          progress.begin(event.job.rounds, event.resumedAfter);
        },
      }).finally(() => progress.end());
      return { ...result, method };
    };
    const result = await runSimulation(written, job.method.name, out, new RoundProgress(output));
    const results = [result];
    if (baseline) {
      const { name } = baseline.method;
      // Unless it stops early, a baseline needs only its last round's scores.
      const every = baseline.train.earlyStopping ? baseline.evaluate.every : Number.MAX_SAFE_INTEGER;
      const folder = join(out, 'baselines', name);
      results.push(
        await runSimulation(
          { ...writtenBaseline, evaluate: { ...baseline.evaluate, every } },
          name,
          folder,
          new RoundProgress(output.forSideRun(), `${name}: `),
        ),
      );
      await addBaselineToReport(out, folder);
    }

    const baselineMetrics = BASELINE_METRICS.map((name) => [
      `baseline${name[0].toUpperCase()}${name.slice(1)}`,
      results[1]?.metrics[name],
    ]);
    showModelTables(output, result.modelTables);
    recordDone(output, { ...result, metrics: { ...result.metrics, ...Object.fromEntries(baselineMetrics) } });
    const keptNote = describeKeptRound(job, { round: result.rounds, best: result.best });
    if (keptNote) output.print(keptNote);
    output.print(formatResultTables(results, clientSizes));
    if (result.modelPath) output.print(`Model: ${result.modelPath}`);
    if (result.serverModelPath) output.print(`The server's model: ${result.serverModelPath}`);
    const [personalModelPath] = Object.values(result.personalModelPaths);
    if (personalModelPath)
      output.print(`Personal models: ${join(out, 'clients', '<id>', basename(personalModelPath))}`);
    output.print(`Report: ${result.reportPath}`);
    if (flags.leakage) output.print(`Leakage report: ${join(out, 'leakage.md')}`);
    output.print(`Done in ${formatDuration(performance.now() / 1000)}. modelSha256 ${result.modelSha256}`);
  } catch (error) {
    throw locate(error);
  }
}
