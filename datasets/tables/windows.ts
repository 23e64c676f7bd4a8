import { inputError } from '../../shared/errors.js';
import { pluralize } from '../../shared/format.js';
import { range } from '../../shared/math.js';
import type { ReadOptions, WindowOptions } from '../read-options.js';
import type { TableRows, TimeWindows } from './table-types.js';

/** Months differ in length and clocks jitter, so only a step that is half as long again as usual is a gap. */
const DEFAULT_MAX_GAP = 1.5;

/** The time of each row of a table, as a number and as the file has it. */
export interface RowTimes {
  readonly values: readonly number[];
  readonly texts: readonly string[];
}

/** The rows of each series, in order of time. A simulation's clients keep their rows apart, as entities do. */
function sortSeries({ origins, entities, groups, placeOf }: TableRows, times: RowTimes): number[][] {
  const series = new Map<string, number[]>();
  for (const row of origins) {
    const key = `${groups?.[row]}\n${entities?.[row]}`;
    if (series.has(key)) series.get(key)?.push(row);
    else series.set(key, [row]);
  }
  for (const rows of series.values()) {
    rows.sort((a, b) => times.values[a] - times.values[b]);
    const repeat = rows.findIndex((row, i) => times.values[row] === times.values[rows[i - 1]]);
    if (repeat < 0) continue;
    const hint = entities
      ? ''
      : ', or if the table holds several series, name the column that tells them apart in data.entity';
    throw inputError(
      `${placeOf(rows[repeat])}: the time ${times.texts[rows[repeat]]} is also that of ${placeOf(rows[repeat - 1])}. Remove one of the two${hint}.`,
    );
  }
  return [...series.values()];
}

/** Cuts each series wherever a step is over `maxGap` times the median. `gaps` are the rows that come after one. */
function cutAtGaps(series: readonly number[][], { values }: RowTimes, maxGap: number) {
  const steps = series.flatMap((rows) => rows.slice(1).map((row, i) => values[row] - values[rows[i]]));
  const interval = Float64Array.from(steps)
    .sort()
    .at(Math.floor((steps.length - 1) / 2));
  const longestStep = maxGap * (interval ?? 0);
  const stretches: number[][] = [];
  const gaps: number[] = [];
  for (const rows of series) {
    for (const [i, row] of rows.entries()) {
      const followsGap = i > 0 && values[row] - values[rows[i - 1]] > longestStep;
      if (followsGap) gaps.push(row);
      if (i === 0 || followsGap) stretches.push([]);
      stretches[stretches.length - 1].push(row);
    }
  }
  return { stretches, gaps, interval };
}

function indexWindows(
  table: TableRows,
  times: RowTimes,
  order: Int32Array,
  length: number,
  horizon: number,
): TimeWindows {
  const positions = new Int32Array(order.length);
  for (const [position, row] of order.entries()) positions[row] = position;
  const findRow = (origin: number, steps: number) => order[positions[origin] + steps];
  return {
    listSteps: (origin) => order.subarray(positions[origin] + 1 - length, positions[origin] + 1),
    startOf: (origin) => times.values[findRow(origin, 1 - length)],
    endOf: (origin) => times.values[findRow(origin, horizon)],
    timeTextOf: (origin) => times.texts[origin],
    labelAt: (sourceRow) => table.labels[sourceRow],
  };
}

/**
 * Turns a table as it was read into one with a row for each window. A window's origin is its last step, and its label is
 * that of the row `horizon` steps later. Windows to predict need no such row, and the last one ends with its series.
 */
export function cutWindows(table: TableRows, times: RowTimes, options: ReadOptions): TableRows {
  const { length, stride = 1, maxGap = DEFAULT_MAX_GAP, ...window } = options.window as WindowOptions;
  const { source, labels, entities, groups } = table;
  const isLabelled = !options.unlabelled && options.label !== false;
  const horizon = isLabelled ? window.horizon : 0;
  const span = length + horizon;
  const { stretches, gaps, interval } = cutAtGaps(sortSeries(table, times), times, maxGap);

  const candidates = stretches.flatMap((rows) => {
    if (rows.length < span) return [];
    const first = length - 1 + (isLabelled ? 0 : (rows.length - span) % stride);
    const ends = range(Math.floor((rows.length - span) / stride) + 1).map((i) => first + i * stride);
    return ends.map((end) => ({ origin: rows[end], label: labels[rows[end + horizon]] }));
  });
  const kept = isLabelled ? candidates.filter(({ label }) => label !== '') : candidates;

  const warnings: string[] = [];
  if (gaps.length > 0)
    warnings.push(
      `${source} has ${pluralize(gaps.length, 'gap')} in time, such as before ${table.placeOf(gaps[0])}. No window spans one, unless you raise data.window.maxGap.`,
    );
  const stranded = stretches.filter((rows) => rows.length < span).flat();
  if (stranded.length > 0)
    warnings.push(
      `Left out ${pluralize(stranded.length, 'row')}, such as ${table.placeOf(stranded[0])}, since a window needs ${span} in a row.`,
    );
  if (kept.length < candidates.length)
    warnings.push(`Left out ${pluralize(candidates.length - kept.length, 'window')} of ${source} with no label.`);
  if (kept.length === 0) throw inputError(`${source} gives no window. ${warnings.join(' ')}`);

  const origins = kept.map(({ origin }) => origin);
  return {
    ...table,
    warnings: [...(table.warnings ?? []), ...warnings],
    origins,
    labels: kept.map(({ label }) => label),
    entities: entities && origins.map((row) => entities[row]),
    groups: groups && origins.map((row) => groups[row]),
    windows: { interval, ...indexWindows(table, times, Int32Array.from(stretches.flat()), length, horizon) },
  };
}

/**
 * Picks about `count` of the latest windows for testing. A window trains only if it ends, label and all, before the first of
 * those begins, so the two sets share no row. Nothing, if that would leave none to train on.
 */
export function splitByTime(origins: readonly number[], { startOf, endOf }: TimeWindows, count: number) {
  const cutoff = Float64Array.from(origins, startOf).sort()[origins.length - count];
  const rows = range(origins.length);
  const train = rows.filter((row) => endOf(origins[row]) < cutoff);
  return train.length > 0 ? { train, test: rows.filter((row) => startOf(origins[row]) >= cutoff) } : undefined;
}
