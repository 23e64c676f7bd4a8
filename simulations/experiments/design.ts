// From an experiment's cells, arms and grids to its trials.
import * as z from 'zod';
import { type KeyPath, SettingError } from '../../shared/settings.js';
import { suggestName } from '../../shared/suggest.js';
import type { YamlMapping } from '../../shared/yaml.js';

const MAX_GRID_POINTS = 10_000;

const formatValue = (value: unknown) => (typeof value === 'string' ? value : JSON.stringify(value));

/** Dotted job keys, each with the values to try. */
export const gridSchema = z.record(
  z.string(),
  z
    .array(z.unknown(), 'it must be a list of values. Write a nested key with dots, as in train.epochs: [1, 2].')
    .min(1)
    .refine((values) => new Set(values.map(formatValue)).size === values.length, 'a value is there twice.'),
);

type Grid = z.output<typeof gridSchema>;

/** A cell or an arm. */
export interface Variant {
  readonly name: string;
  readonly settings: YamlMapping;
  /** Its point of a grid, which overrides the settings of both cell and arm. */
  readonly point: YamlMapping;
}

export interface Design {
  readonly cells: readonly Variant[];
  readonly arms: readonly Variant[];
  readonly comparisons: readonly (readonly [arm: string, rival: string])[];
}

interface WrittenDesign {
  readonly job: YamlMapping | string;
  readonly cells: Readonly<Record<string, YamlMapping>>;
  readonly arms: Readonly<Record<string, YamlMapping & { grid?: Grid }>>;
  readonly grid: Grid;
  readonly compare?: Design['comparisons'];
}

function checkHasNoSeed(settings: YamlMapping, path: KeyPath): void {
  if ('seed' in settings)
    throw new SettingError([...path, 'seed'], 'list seeds under "seeds", so that trials pair up.');
}

function checkLeavesGridKeys(settings: YamlMapping, grid: Grid, path: KeyPath): void {
  const repeatedKey = Object.keys(settings).find((key) => Object.hasOwn(grid, key));
  if (repeatedKey) throw new SettingError(path, `it sets ${repeatedKey}, and so does "grid". Take one of them out.`);
}

/** `method` must be set before `method.mu`, or it would replace it. */
const putParentsFirst = (point: YamlMapping): YamlMapping =>
  Object.fromEntries(Object.entries(point).sort(([a], [b]) => a.split('.').length - b.split('.').length));

/** Every combination of the grid's values. The last key varies fastest. */
function listPoints(grid: Grid, path: KeyPath): YamlMapping[] {
  checkHasNoSeed(grid, path);
  let points: YamlMapping[] = [{}];
  for (const [key, values] of Object.entries(grid)) {
    if (points.length * values.length > MAX_GRID_POINTS)
      throw new SettingError(path, `it has over ${MAX_GRID_POINTS} combinations. Try fewer values.`);
    points = points.flatMap((point) => values.map((value) => ({ ...point, [key]: value })));
  }
  return points;
}

/** One variant for each point, with a name such as "fedprox, method.mu=0.1". */
const crossWithPoints = (name: string, settings: YamlMapping, points: readonly YamlMapping[]): Variant[] =>
  points.map((point) => {
    const values = Object.entries(point).map(([key, value]) => `${key}=${formatValue(value)}`);
    return { name: [name, ...values].filter(Boolean).join(', ') || 'all', settings, point: putParentsFirst(point) };
  });

function expandCells({ cells, grid }: WrittenDesign, points: readonly YamlMapping[]): Variant[] {
  if (Object.keys(cells).length === 0) return crossWithPoints('', {}, points);
  return Object.entries(cells).flatMap(([name, settings]) => {
    checkHasNoSeed(settings, ['cells', name]);
    checkLeavesGridKeys(settings, grid, ['cells', name]);
    return crossWithPoints(name, settings, points);
  });
}

function expandArms({ arms, grid: sharedGrid }: WrittenDesign): Map<string, Variant[]> {
  const expanded = new Map<string, Variant[]>();
  for (const [name, { grid = {}, ...settings }] of Object.entries(arms)) {
    checkHasNoSeed(settings, ['arms', name]);
    checkLeavesGridKeys({ ...settings, ...grid }, sharedGrid, ['arms', name]);
    expanded.set(name, crossWithPoints(name, settings, listPoints(grid, ['arms', name, 'grid'])));
  }
  return expanded;
}

/** The name of an arm with a grid stands for each of its points. */
function listComparisons(armsByName: ReadonlyMap<string, Variant[]>, compare: WrittenDesign['compare']) {
  const names = [...armsByName.values()].flat().map(({ name }) => name);
  const repeatedName = names.find((name, i) => names.indexOf(name) < i);
  if (repeatedName) throw new SettingError(['arms'], `two have the name "${repeatedName}".`);
  const expand = (name: string): string[] => {
    const matches = armsByName.get(name)?.map((arm) => arm.name) ?? names.filter((each) => each === name);
    if (matches.length > 0) return matches;
    throw new SettingError(['compare'], `there is no arm "${name}". ${suggestName(name, names)}`);
  };
  const [first, ...others] = armsByName.size > 1 ? armsByName.keys() : names;
  const pairs = compare ?? others.map((other) => [first, other]);
  return pairs.flatMap(([arm, rival]) =>
    expand(arm).flatMap((left) => expand(rival).map((right) => [left, right] as const)),
  );
}

/** Every arm runs at every point of the experiment's grid. With no arms, the points are what is compared. */
export function expandDesign(written: WrittenDesign): Design {
  if (typeof written.job !== 'string') checkHasNoSeed(written.job, ['job']);
  const points = listPoints(written.grid, ['grid']);
  const hasArms = Object.keys(written.arms).length > 0;
  const armsByName = hasArms ? expandArms(written) : new Map([['', crossWithPoints('', {}, points)]]);
  return {
    cells: expandCells(written, hasArms ? points : [{}]),
    arms: [...armsByName.values()].flat(),
    comparisons: listComparisons(armsByName, written.compare),
  };
}

export interface TrialKey {
  readonly cell: string;
  readonly arm: string;
  readonly seed: number;
}

export interface Trial extends TrialKey {
  /** Later ones win. */
  readonly settings: readonly YamlMapping[];
}

/** Lists the trials seed by seed, so that an experiment which is stopped early has complete comparisons. */
export function listTrials({ seeds, job, cells, arms }: Design & { seeds: number[]; job: YamlMapping }): Trial[] {
  return seeds.flatMap((seed) =>
    cells.flatMap((cell) =>
      arms.map((arm) => ({
        cell: cell.name,
        arm: arm.name,
        seed,
        settings: [job, cell.settings, arm.settings, cell.point, arm.point, { seed }],
      })),
    ),
  );
}

export const describeArm = ({ cells }: Design, { cell, arm }: Omit<TrialKey, 'seed'>) =>
  cells.length > 1 ? `${cell}, ${arm}` : arm;

export const describeTrial = (design: Design, trial: TrialKey) => `${describeArm(design, trial)}, seed ${trial.seed}`;
