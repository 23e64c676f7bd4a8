import { CoveyError } from '../../shared/errors.js';
import { formatNameList, pluralize } from '../../shared/format.js';

/** Data that differs from what the job declares. `reason` has only names from the job, so the server may be told it. */
export class ContractError extends CoveyError {
  constructor(
    message: string,
    readonly reason: string,
  ) {
    super('input', message);
  }
}

export const quoteNames = (names: readonly string[]) => formatNameList(names.map((name) => `"${name}"`));

/** Such as `the columns "a", "b"`. Unlike `quoteNames`, it leaves none out. */
export const nameColumns = (names: readonly string[]) =>
  `the column${names.length === 1 ? '' : 's'} ${names.map((name) => `"${name}"`).join(', ')}`;

export const describeUndeclaredLabel = (label: string, declared: readonly string[]) =>
  `"${label}" is not among data.labels, which are ${quoteNames(declared)}.`;

/** Gathers all the ways in which a file differs from the job, so that its owner can correct them in one go. */
export class ContractCheck {
  readonly #badCells = new Map<string, { firstProblem: string; count: number }>();
  readonly #unknownLabels = new Set<string>();

  /** `otherColumns` are those of the file that the job does not name. One of them may be a misspelling. */
  constructor(
    private readonly source: string,
    private readonly missingColumns: readonly string[],
    private readonly otherColumns: readonly string[],
  ) {}

  addBadCell(column: string, problem: string): void {
    const entry = this.#badCells.get(column) ?? { firstProblem: problem, count: 0 };
    entry.count++;
    this.#badCells.set(column, entry);
  }

  addUnknownLabel(label: string): void {
    this.#unknownLabels.add(label);
  }

  throwIfDifferent(): void {
    const problems: string[] = [];
    const reasons: string[] = [];
    if (this.missingColumns.length > 0) {
      const missing = nameColumns(this.missingColumns);
      const others = this.otherColumns.length > 0 ? ` Its other columns are ${quoteNames(this.otherColumns)}.` : '';
      problems.push(`It lacks ${missing}.${others}`);
      reasons.push(`lacks ${missing}`);
    }
    for (const { firstProblem, count } of this.#badCells.values())
      problems.push(firstProblem + (count > 1 ? ` That column has ${pluralize(count - 1, 'more such cell')}.` : ''));
    if (this.#badCells.size > 0)
      reasons.push(`has cells that do not fit in ${nameColumns([...this.#badCells.keys()])}`);
    if (this.#unknownLabels.size > 1)
      problems.push(`The labels that the job lacks are ${quoteNames([...this.#unknownLabels])}.`);
    if (problems.length > 0)
      throw new ContractError(
        [`${this.source} does not fit the job.`, ...problems].join('\n  '),
        `its data ${reasons.join(', and ')}`,
      );
  }
}
