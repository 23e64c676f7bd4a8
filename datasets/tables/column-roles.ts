import { inputError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import { suggestName } from '../../shared/suggest.js';
import { isLabelAnInput, type ReadOptions } from '../read-options.js';
import { normalizeColumnName, normalizeText } from './cells.js';

/** A client's description of its table must fit in one message. */
export const MAX_COLUMNS = 2 ** 14;

/** A spreadsheet's padding, or the row numbers that pandas saves. */
const UNNAMED_COLUMN = /^(|unnamed: \d+|__index_level_\d+__)$/;

/** What stands for the name of a column that has none, or whose name is not to be sent. */
export const unnamedColumn = (position: number) => `Unnamed: ${position}`;

export const isUnnamedColumn = (name: string) => UNNAMED_COLUMN.test(name.toLowerCase());

/** A feature has no position if the file lacks it. */
export interface FeatureColumn {
  readonly name: string;
  readonly position?: number;
}

/** The position of each column that is read. */
export interface ColumnRoles {
  readonly label?: number;
  /** In the order of `data.labelColumns`. */
  readonly labelColumns?: readonly number[];
  /** The column of `data.event`. That of `data.time` is the `label`. */
  readonly event?: number;
  readonly time?: number;
  readonly group?: number;
  readonly entity?: number;
  readonly features: readonly FeatureColumn[];
  /** Columns that the job declares and the file must have, but lacks. */
  readonly missing: readonly string[];
  /** Columns that the job's `data.features` or the site's policy leave out. */
  readonly undeclared: readonly string[];
}

/** A file's columns, by name. `where` locates the names, for errors. */
class Header {
  readonly #positions = new Map<string, number[]>();

  constructor(
    readonly names: readonly string[],
    private readonly where: string,
  ) {
    if (names.length > MAX_COLUMNS)
      throw this.makeError(`it has ${names.length} columns, and the limit is ${MAX_COLUMNS}.`);
    for (const [position, key] of names.map(normalizeColumnName).entries()) {
      if (this.#positions.has(key)) this.#positions.get(key)?.push(position);
      else if (!UNNAMED_COLUMN.test(key)) this.#positions.set(key, [position]);
    }
  }

  makeError(problem: string) {
    return inputError(`${this.where}: ${problem}`);
  }

  /** Two columns may share a name, so long as nothing asks for it. */
  find(name: string | undefined): number | undefined {
    const [position, second] = this.#findAll(name);
    if (second !== undefined) throw this.makeError(`two columns are named "${this.names[second]}". Rename one.`);
    return position;
  }

  #findAll(name: string | undefined): readonly (number | undefined)[] {
    return name === undefined ? [] : (this.#positions.get(normalizeColumnName(name)) ?? []);
  }

  /** `what` is the start of a sentence that says who asks for the column. */
  require(name: string, what: string): number {
    const position = this.find(name);
    if (position !== undefined) return position;
    const suggestion = suggestName(
      name,
      this.listOthers([]).map((each) => each.name),
    );
    throw this.makeError(`${what} "${name}", but no column has that name. ${suggestion}`);
  }

  /** The columns that have a name, and not one of these. */
  listOthers(names: readonly (string | undefined)[]): Required<FeatureColumn>[] {
    const excluded = new Set(names.flatMap((name) => this.#findAll(name)));
    return [...this.#positions.values()]
      .flat()
      .filter((position) => !excluded.has(position))
      .map((position) => ({ name: normalizeText(this.names[position]), position }));
  }
}

type DecidedRoles = Omit<ColumnRoles, 'group' | 'labelColumns' | 'event' | 'time'>;

const isLabelled = ({ unlabelled, label }: ReadOptions) => !unlabelled && label !== false;
const hasOneLabelColumn = (options: ReadOptions) => isLabelled(options) && !options.labelColumns;

function createAllowedPredicate({ allowedColumns }: ReadOptions): (name: string) => boolean {
  const allowed = allowedColumns && new Set(allowedColumns.map(normalizeColumnName));
  return (name) => allowed?.has(normalizeColumnName(name)) ?? true;
}

/** The job says which columns to read, and a file's order and extra columns do not matter. */
function assignDeclaredRoles(header: Header, options: ReadOptions): DecidedRoles {
  const { features: declared = [], entity, ignore, groupBy, labelColumns = [], event, window } = options;
  const label = hasOneLabelColumn(options) ? options.label || 'label' : undefined;
  const isAllowed = createAllowedPredicate(options);
  const features = declared.map(({ name }) => ({ name, position: isAllowed(name) ? header.find(name) : undefined }));
  const found = features.flatMap(({ name, position }) => (position === undefined ? [] : name));
  const missing = [
    ...features.filter(({ position }, i) => position === undefined && !declared[i].optional).map(({ name }) => name),
    ...[label, entity].flatMap((name) => (name && header.find(name) === undefined ? name : [])),
  ];
  const undeclared = header
    .listOthers([...found, label, entity, groupBy, ...ignore, ...labelColumns, event, window?.time])
    .map(({ name }) => name);
  return { label: header.find(label), entity: header.find(entity), features, missing, undeclared };
}

/** Every column is a feature, unless the job gives it another role. */
function inferRoles(header: Header, options: ReadOptions): DecidedRoles {
  const { ignore, groupBy, labelColumns = [], window } = options;
  const ignored = new Set(ignore.map(normalizeColumnName));
  for (const name of Object.keys(options.types))
    if (!ignored.has(normalizeColumnName(name))) header.require(name, 'data.types has');
  const entity = options.entity === undefined ? undefined : header.require(options.entity, 'data.entity is');
  const time = header.find(window?.time);
  // The time is an input only if the job gives it a type.
  const isTimeTyped = Object.keys(options.types).some((name) => header.find(name) === time);
  const usable = header.listOthers([
    ...ignore,
    groupBy,
    options.entity,
    ...labelColumns,
    options.event,
    isTimeTyped ? undefined : window?.time,
  ]);
  const defaultLabel =
    usable.find(({ position }) => position === header.find('label')) ??
    usable.findLast(({ position }) => position !== time);
  let label: number | undefined;
  if (hasOneLabelColumn(options))
    label = options.label
      ? header.require(options.label, options.time ? 'data.time is' : 'data.label is')
      : defaultLabel?.position;

  const isAllowed = createAllowedPredicate(options);
  if (label !== undefined && !isAllowed(header.names[label]))
    throw header.makeError(`the label is "${header.names[label]}", which is not among the policy's columns.`);
  const candidates = usable.filter(({ position }) => position !== label || isLabelAnInput(options));
  const features = candidates.filter(({ name }) => isAllowed(name));
  for (const { name } of usable) if (isAllowed(name)) header.find(name);
  const undeclared = candidates.map(({ name }) => name).filter((name) => !isAllowed(name));
  return { label, entity, features, missing: [], undeclared };
}

/** The inputs of a trained model and, if it is to be scored, the label. */
function assignInputRoles(header: Header, inputs: readonly string[], options: ReadOptions): DecidedRoles {
  const { features = [] } = options;
  const label = hasOneLabelColumn(options) ? header.require(options.label || 'label', 'the label is') : undefined;
  const optional = new Set(features.filter((feature) => feature.optional).map(({ name }) => name));
  const locate = (name: string) =>
    optional.has(name) ? header.find(name) : header.require(name, 'an input of the model is');
  const entity = options.window && header.find(options.entity);
  return {
    label,
    entity,
    features: inputs.map((name) => ({ name, position: locate(name) })),
    missing: [],
    undeclared: [],
  };
}

/** The columns that the job names for several labels, for events and for a time series. A site's policy must allow them. */
function assignNamedRoles(header: Header, options: ReadOptions): Pick<ColumnRoles, 'labelColumns' | 'event' | 'time'> {
  const isAllowed = createAllowedPredicate(options);
  const locate = (name: string, what: string) => {
    if (!isAllowed(name)) throw header.makeError(`${what} "${name}", which is not among the policy's columns.`);
    return header.require(name, what);
  };
  const { labelColumns, event } = isLabelled(options) ? options : ({} as Partial<ReadOptions>);
  return {
    labelColumns: labelColumns?.map((name) => locate(name, 'data.labelColumns has')),
    event: event === undefined ? undefined : locate(event, 'data.event is'),
    time: options.window && locate(options.window.time, 'data.window.time is'),
  };
}

/**
 * Decides which columns are the label, the partition's group, the entity and the features. `where` locates the names,
 * for errors.
 */
export function assignColumnRoles(names: readonly string[], options: ReadOptions, where: string): ColumnRoles {
  const header = new Header(names, where);
  const named = assignNamedRoles(header, options);
  if (options.only) return { ...assignInputRoles(header, options.only, options), ...named };
  const group = options.groupBy === undefined ? undefined : header.require(options.groupBy, 'data.partition.column is');
  const roles = options.features ? assignDeclaredRoles(header, options) : inferRoles(header, options);
  if (roles.features.length > 0) return { ...roles, ...named, group };
  throw header.makeError(
    names.length > 1
      ? 'no column is left to use as a feature.'
      : 'it has one column, and needs a feature and a label. Separate them with commas, semicolons or tabs.',
  );
}

export const numberedNames = (prefix: string, count: number) => range(count).map((i) => `${prefix}${i + 1}`);
