import { basename, join } from 'node:path';
import { loadPlugins } from '../../methods/node/plugins.js';
import { checkJob } from '../../methods/registry.js';
import { total } from '../../shared/records.js';
import { counted, duration } from '../../shared/words.js';
import { readJobFile, runName } from '../../simulations/job-file.js';
import { type SimulateOptions, type Started, simulate } from '../../simulations/simulate.js';
import { type JobFlags, spoolBytes } from '../flags.js';
import { interrupt } from '../interrupt.js';
import type { Output } from '../output.js';
import { Progress, recordDone, showBackend } from '../progress.js';
import { closingTables, taskOf } from '../summary.js';

interface Flags extends JobFlags, Pick<SimulateOptions, 'launcher' | 'sbatch' | 'listen'> {
  workers?: number;
  baseline?: string;
  leakage?: boolean;
}

const COMPARED = ['accuracy', 'passAt1', 'rmse', 'auc', 'mrr', 'ndcg10', 'hr10'];

/** The two bounds combine no updates, so there is nothing in them to protect or compress. */
function asBaseline(written: Record<string, unknown>, method: string) {
  const { privacy: _privacy, aggregation: _aggregation, compression: _compression, ...plain } = written;
  return { ...(['local', 'central'].includes(method) ? plain : written), method };
}

function introduce(output: Output, { job, schema, clients, backend, workers }: Started): void {
  const rows = `${counted(total([...clients.values()]), 'row')} of ${job.data.path ?? (job.data.generate ? `the ${job.data.generate.name}` : 'the embedded e-mail corpus')}`;
  const classes = 'classes' in schema ? ` (${taskOf(schema)})` : '';
  output.say(`Training with ${job.method.name} for ${counted(job.rounds, 'round')}, on ${rows}${classes}`);
  output.say(`Clients: ${clients.size}, split by ${job.data.partition.name}`);
  showBackend(output, backend, `, ${counted(workers, 'worker')}`);
}

export async function run(output: Output, path: string | undefined, flags: Flags): Promise<void> {
  const { written, locate } = await readJobFile(path, flags.set ?? [], 'simulation');
  try {
    const own = await loadPlugins(flags.plugin);
    const { job, ranker } = await checkJob(written, own);
    const baseline =
      flags.baseline &&
      (await checkJob(asBaseline({ ...written, ...(ranker && { model: job.model }) }, flags.baseline), own)).job;
    const out = flags.out ?? join('runs', runName(path ?? 'spam', job));

    let sizes: Started['clients'] | undefined;
    const play = async (each: typeof job, folder: string, progress: Progress) => {
      const { backend, workers, launcher, sbatch, listen, plugin: plugins } = flags;
      const result = await simulate({
        job: each,
        out: folder,
        backend,
        workers,
        plugins,
        ...{ launcher, sbatch, listen, signal: interrupt.signal },
        maxSpoolBytes: spoolBytes(flags),
        leakage: flags.leakage && each === job,
        onEvent(event) {
          if (event.event !== 'started') return progress.show(event);
          if (!sizes) introduce(output, event);
          sizes ??= event.clients;
          progress.begin(each.rounds, event.resumedAfter);
        },
      }).finally(() => progress.end());
      return { ...result, method: each.method.name };
    };
    const result = await play(job, out, new Progress(output));
    const results = [result];
    if (baseline) {
      const { name } = baseline.method;
      const unscored = { ...baseline, evaluate: { ...baseline.evaluate, every: Number.MAX_SAFE_INTEGER } };
      results.push(await play(unscored, join(out, 'baselines', name), new Progress(output.aside(), `${name}: `)));
    }

    const beside = COMPARED.map((name) => [
      `baseline${name[0].toUpperCase()}${name.slice(1)}`,
      results[1]?.metrics[name],
    ]);
    recordDone(output, { ...result, metrics: { ...result.metrics, ...Object.fromEntries(beside) } });
    output.say(closingTables(results, sizes));
    if (result.modelPath) output.say(`Model: ${result.modelPath}`);
    if (result.serverModelPath) output.say(`The server's model: ${result.serverModelPath}`);
    const [personal] = Object.values(result.personalModelPaths);
    if (personal) output.say(`Personal models: ${join(out, 'clients', '<id>', basename(personal))}`);
    output.say(`Report: ${result.reportPath}`);
    if (flags.leakage) output.say(`Leakage report: ${join(out, 'leakage.md')}`);
    output.say(`Done in ${duration(performance.now() / 1000)}. modelSha256 ${result.modelSha256}`);
  } catch (error) {
    throw locate(error);
  }
}
