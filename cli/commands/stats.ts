import type { Rows } from '../../datasets/rows.js';
import { agree } from '../../datasets/schema.js';
import { type ColumnSummary, type Summary, summarise } from '../../datasets/summary.js';
import { readingOf } from '../../methods/job.js';
import { loadPlugins } from '../../methods/node/plugins.js';
import { checkJob } from '../../methods/registry.js';
import { startServer } from '../../server/start.js';
import { holdsRun } from '../../server/storage/run-folder.js';
import { readStatistics } from '../../server/storage/statistics-file.js';
import { inputError } from '../../shared/errors.js';
import { printable } from '../../shared/printable.js';
import { counted } from '../../shared/words.js';
import { readJobFile } from '../../simulations/job-file.js';
import { loadPopulation, type Population, pooledStatistics } from '../../simulations/population.js';
import { table } from '../format.js';
import type { Output } from '../output.js';
import { Display, type ServerFlags, sayWhere, stationOf } from '../serving.js';

const SHOWN_VALUES = 4;

function rowOf({ name, type, missing, mean = 0, deviation = 0, values, withheld, input, inputs = 0 }: ColumnSummary) {
  const figure = (value: number) => Number(value.toPrecision(5));
  const all = Object.entries(values ?? {}).sort((a, b) => b[1] - a[1]);
  const parts = [
    ...all.slice(0, SHOWN_VALUES).map(([value, rows]) => `${value} (${rows})`),
    ...(all.length > SHOWN_VALUES ? [`${all.length - SHOWN_VALUES} more`] : []),
    ...(withheld ? [`${counted(withheld, 'row')} withheld`] : []),
  ];
  const places = input === undefined ? '-' : inputs > 1 ? `${input}..${input + inputs - 1}` : String(input);
  const content = values ? parts.join(', ') : `mean ${figure(mean)}, deviation ${figure(deviation)}`;
  return [name, type, String(missing), places, content].map(printable);
}

function show(output: Output, summary: Summary): void {
  const { rows, shape, label, columns } = summary;
  output.record({ event: 'statistics', ...summary });
  const lines = [...(label ? [{ ...label, name: `${label.name} (label)` }] : []), ...columns].map(rowOf);
  output.say(table([['column', 'type', 'missing', 'inputs', 'values'], ...lines], 'left'));
  output.say(
    `\n${counted(rows, label ? 'training row' : 'row')}.${label ? ` A model takes examples of shape [${shape.join(', ')}].` : ''}`,
  );
}

async function fromSites(output: Output, job: Awaited<ReturnType<typeof checkJob>>, flags: ServerFlags) {
  const display = new Display(output.aside());
  const server = await startServer({
    ...stationOf(flags),
    job,
    onEvent: (event) => event.event !== 'round' && display.show(event),
  });
  sayWhere(output, server, flags);
  await server.finished.finally(() => display.end()).finally(() => server.drain());
  return readStatistics(flags.out);
}

export async function run(output: Output, source: string, flags: Partial<ServerFlags>): Promise<void> {
  if (holdsRun(source)) return show(output, await readStatistics(source));
  const isJob = /\.ya?ml$/i.test(source);
  const { listen, out } = flags;
  if (listen ? !out || !isJob : out)
    throw inputError('To ask real sites, give a job file with both --listen and --out.');
  const alone = isJob ? [] : [`data.path=${JSON.stringify(source)}`, 'clients.count=1'];
  const { written, locate } = await readJobFile(
    isJob ? source : undefined,
    [...alone, ...(flags.set ?? [])],
    'deployment',
  );
  try {
    const plugins = await loadPlugins(flags.plugin);
    const { job: full, ranker } = await checkJob(written, plugins);
    if (ranker) throw inputError(`${source} trains a ranking model, and statistics are of tables and images.`);
    // With a label, these are the statistics that training would have. With none, all rows count, and every column has
    // its rare values withheld.
    const { seed, clients, privacy, evaluate } = full;
    const data = full.data.label ? full.data : { ...full.data, label: false, testFraction: 0 };
    const checked = await checkJob({
      method: 'stats',
      seed,
      data,
      privacy,
      evaluate,
      clients: { ...clients, groups: undefined },
    });
    if (listen) return show(output, await fromSites(output, checked, flags as ServerFlags));
    const pooled = pooledStatistics(checked.job, (await loadPopulation(checked.job)) as Population<Rows>);
    show(output, summarise(pooled, agree(pooled, readingOf(full))));
  } catch (error) {
    throw locate(error);
  }
}
