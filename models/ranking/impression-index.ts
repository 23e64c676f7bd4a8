import { type Catalogue, indexByName } from '../../datasets/ranking/catalogue.js';
import type { RankingExamples } from '../../datasets/ranking/dataset.js';
import { filterByKind, type Impression, type Item, type RankingRecord } from '../../datasets/ranking/records.js';
import { inputError } from '../../shared/errors.js';
import { memoize } from '../../shared/memoize.js';

/** An impression whose items are indices into the catalogue. */
export interface IndexedImpression {
  readonly record: Impression;
  readonly history: readonly number[];
  readonly clicked: readonly number[];
  readonly skipped: readonly number[];
}

/** One training example: an impression, and one of the items that were clicked in it. */
export interface IndexedClick extends IndexedImpression {
  readonly item: number;
}

/**
 * Turns the item ids of impressions into catalogue indices. Unknown items are ignored, and so is an impression with no
 * known click.
 */
export class ImpressionIndex {
  readonly #rowById: ReadonlyMap<string, number>;
  readonly #itemCount: number;

  constructor({ items }: Catalogue) {
    if (items.length < 2) throw inputError('The catalogue needs at least 2 items. Name it with public.');
    this.#itemCount = items.length;
    this.#rowById = indexByName(items.map(({ id }) => id));
  }

  toItemIndices(ids: readonly string[]): number[] {
    return ids.map((id) => this.#rowById.get(id)).filter((row) => row !== undefined);
  }

  #indexRecords(records: readonly RankingRecord[]): IndexedImpression[] {
    return filterByKind('impression', records)
      .map((record) => {
        const clicked = this.toItemIndices(record.clicked);
        return {
          record,
          history: this.toItemIndices(record.history),
          clicked: [...new Set(clicked)],
          skipped: this.toItemIndices(record.skipped).filter((item) => !clicked.includes(item)),
        };
      })
      .filter(({ clicked }) => clicked.length > 0);
  }

  /** The training clicks and the test impressions. Throws if there is no click to train on. */
  readonly indexDataset = memoize((data: RankingExamples) => {
    const train = this.#indexRecords(data.train);
    const test = this.#indexRecords(data.test);
    if (train.length === 0)
      throw inputError(
        `${data.train[0].where}: neither this nor any other training record has a click on an item of the catalogue.`,
      );
    const clicks = train.flatMap((impression) =>
      impression.clicked.map((item): IndexedClick => ({ ...impression, item })),
    );
    return { test, clicks };
  });

  /**
   * The items that a query may be recommended: its `candidates`, or else all that are not in its history. A candidate
   * may be a new item, described in full; `addItem` then gives it an index.
   */
  resolveCandidates({ where, candidates, history }: Impression, addItem?: (item: Item) => number) {
    if (!candidates) return this.listUnseenItems(this.toItemIndices(history));
    return candidates.map((candidate) => {
      const row =
        typeof candidate === 'string'
          ? this.#rowById.get(candidate)
          : (addItem?.(candidate) ?? this.#rowById.get(candidate.id));
      if (row !== undefined) return row;
      throw inputError(`${where}: the catalogue has no "${typeof candidate === 'string' ? candidate : candidate.id}".`);
    });
  }

  /** How many of a dataset's training clicks each item of the catalogue has. */
  countClicks(data: RankingExamples): number[] {
    const counts = new Array<number>(this.#itemCount).fill(0);
    for (const { item } of this.indexDataset(data).clicks) counts[item]++;
    return counts;
  }

  listUnseenItems(history: readonly number[]): number[] {
    const seen = new Set(history);
    return [...this.#rowById.values()].filter((row) => !seen.has(row));
  }
}
