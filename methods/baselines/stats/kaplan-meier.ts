import * as z from 'zod';
import {
  type DataSchema,
  type Examples,
  type FollowUp,
  nameSchema,
  normalizeColumnName,
  readTable,
  SettingError,
  total,
} from '../../index.js';
import { chooseStep, countLeading, gridSchema, listMultiples } from './grids.js';
import {
  type CountRules,
  isSmallCount,
  listMergedNotes,
  listWithheldNotes,
  type SummaryTable,
  type Tally,
} from './tally.js';

export const kaplanMeierOptions = z.strictObject({
  /** By default about 20 to 50 even steps, up to three deviations past the mean time. */
  times: gridSchema.optional(),
  /** A column of categories, each of which gets a curve. */
  by: nameSchema.optional(),
});

type KaplanMeierOptions = z.output<typeof kaplanMeierOptions>;

const Z_95 = 1.959963984540054;
const MIN_STEPS = 20;

interface Group {
  readonly name: string;
  includes(data: Examples, row: number): boolean;
}

function listGroups({ by }: KaplanMeierOptions, { columns = [] }: DataSchema): Group[] {
  if (by === undefined) return [{ name: 'all', includes: () => true }];
  const column = columns.findIndex(({ name }) => normalizeColumnName(name) === normalizeColumnName(by));
  const feature = columns[column];
  if (feature?.type !== 'category') {
    const problem = feature ? 'holds no categories. Make it a category in data.types' : 'is not among the columns';
    throw new SettingError(['method', 'kaplanMeier', 'by'], `"${by}" ${problem}.`);
  }
  const createGroup = (name: string, category: number): Group => ({
    name: `${feature.name} ${name}`,
    includes: (data, row) => Object.is(readTable(data).columns[column][row], category),
  });
  const names = [...feature.values.map((value) => `= ${value}`), '(other)'];
  return [...names.map(createGroup), createGroup('(missing)', Number.NaN)];
}

/** Each time is rounded up to the grid. The first series has the events. The second has the censored rows, and last all that outlive the grid. */
function createTally(group: Group, grid: readonly number[]): Tally {
  const bins = grid.length + 1;
  return {
    series: 2,
    bins,
    smallCounts: 'merge',
    findCells(data) {
      const { times, events } = data.followUp as FollowUp;
      return Int32Array.from(times, (time, row) => {
        if (!group.includes(data, row)) return -1;
        const bin = countLeading(grid, (point) => point < time);
        return events[row] && bin < grid.length ? bin : bins + bin;
      });
    },
  };
}

/** Greenwood's variance on the log-log scale, which keeps the interval within 0 and 1. */
function computeInterval(survival: number, greenwoodSum: number): number[] {
  if (survival === 0 || survival === 1) return [survival, survival];
  const margin = (Z_95 * Math.sqrt(greenwoodSum)) / -Math.log(survival);
  return [survival ** Math.exp(margin), survival ** Math.exp(-margin)];
}

/**
 * Two lines of the table give away the counts between them. So a time has no line until enough events have happened
 * since the last one, and its number at risk is withheld if few rows were censored since the last that was shown.
 */
function listCurveRows(grid: readonly number[], counts: readonly number[], rules: CountRules) {
  const rows: (number | null)[][] = [];
  let atRisk = total(counts);
  let survival = 1;
  let greenwoodSum = 0;
  let newEvents = 0;
  let newlyCensored = 0;
  for (const [bin, time] of grid.entries()) {
    if (atRisk === 0 || isSmallCount(atRisk, rules)) break;
    const events = counts[bin];
    const censored = counts[grid.length + 1 + bin];
    survival *= 1 - events / atRisk;
    greenwoodSum += events / (atRisk * (atRisk - events));
    newEvents += events;
    if (!isSmallCount(newEvents, rules)) {
      const showsAtRisk = !isSmallCount(newlyCensored, rules) && !isSmallCount(newEvents - events, rules);
      rows.push([time, showsAtRisk ? atRisk : null, newEvents, survival, ...computeInterval(survival, greenwoodSum)]);
      newEvents = 0;
      if (showsAtRisk) newlyCensored = 0;
    }
    newlyCensored += censored;
    atRisk -= events + censored;
  }
  return rows;
}

export function createKaplanMeier(options: KaplanMeierOptions, schema: DataSchema): SummaryTable {
  const { target, reading } = schema;
  if (!target || !reading?.event)
    throw new SettingError(['method', 'kaplanMeier'], 'it needs data.time and data.event.');
  const end = target.mean + 3 * target.deviation;
  const grid = options.times ?? listMultiples(chooseStep(end / MIN_STEPS), 0, end).slice(1);
  const groups = listGroups(options, schema);
  const names = groups.map(({ name }) => name);
  return {
    tallies: groups.map((group) => createTally(group, grid)),
    reveals: `For a Kaplan-Meier curve, a site sends its numbers of events and of censored rows in each of ${grid.length} intervals of time${options.by ? `, for each value of "${options.by}"` : ''}.`,
    buildTable(totals, rules) {
      const rows = totals.flatMap((counts, i) =>
        listCurveRows(grid, counts.slice(0, -1), rules).map((row) => [names[i], ...row]),
      );
      const withheldNotes = listWithheldNotes(names, totals).map(
        (note) =>
          `${note} Those are all of a group's rows at sites where it has few events or few censored rows, so its curve may be biased.`,
      );
      const notes = [
        `Kaplan-Meier estimates with 95% intervals. "${reading.time}" is rounded up to the grid, and events are those since the line before.`,
        ...(rules.minCount > 1
          ? [`Lines and numbers that would show a count from 1 to ${rules.minCount - 1} are withheld.`]
          : []),
        ...listMergedNotes(rules),
        ...withheldNotes,
      ];
      const columns = ['group', 'time', 'atRisk', 'events', 'survivalProbability', 'low', 'high'];
      return { name: 'kaplan-meier', columns, rows, notes };
    },
  };
}
