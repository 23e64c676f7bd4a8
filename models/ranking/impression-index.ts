import { type Catalogue, indexByName } from '../../datasets/ranking/catalogue.js';
import type { RankingExamples } from '../../datasets/ranking/dataset.js';
import { filterByKind, type Impression, type RankingRecord } from '../../datasets/ranking/records.js';
import { inputError } from '../../shared/errors.js';
import { memoize } from '../../shared/memoize.js';

/** An impression in the catalogue's numbers. */
export interface IndexedImpression {
  readonly record: Impression;
  readonly history: readonly number[];
  readonly clicked: readonly number[];
  readonly skipped: readonly number[];
}

/** Reads impressions against a catalogue. An item that it lacks is passed over, and so is an impression that is left with no click. */
export class ImpressionIndex {
  readonly #rowById: ReadonlyMap<string, number>;

  constructor({ items }: Catalogue) {
    if (items.length < 2) throw inputError('The catalogue needs at least 2 items. Name it with public.');
    this.#rowById = indexByName(items.map(({ id }) => id));
  }

  toItemIndices(ids: readonly string[]): number[] {
    return ids.map((id) => this.#rowById.get(id)).filter((row) => row !== undefined);
  }

  #indexRecords(records: readonly RankingRecord[]): IndexedImpression[] {
    return filterByKind('impression', records)
      .map((record) => {
        const [history, clicked, skipped] = [record.history, record.clicked, record.skipped].map((ids) =>
          this.toItemIndices(ids),
        );
        return {
          record,
          history,
          clicked: [...new Set(clicked)],
          skipped: skipped.filter((item) => !clicked.includes(item)),
        };
      })
      .filter(({ clicked }) => clicked.length > 0);
  }

  readonly indexDataset = memoize((data: RankingExamples) => {
    const train = this.#indexRecords(data.train);
    const test = this.#indexRecords(data.test);
    if (train.length === 0)
      throw inputError(
        `${data.train[0].where}: neither this nor any other training record has a click on an item of the catalogue.`,
      );
    return { test, clicks: train.flatMap((impression) => impression.clicked.map((item) => ({ ...impression, item }))) };
  });

  /** What a query allows, or else all that it has not seen. `addItem` numbers an item that is given whole. */
  resolveCandidates(
    { where, candidates, history }: Impression,
    addItem?: (item: Exclude<NonNullable<typeof candidates>[number], string>) => number,
  ) {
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

  listUnseenItems(history: readonly number[]): number[] {
    const seen = new Set(history);
    return [...this.#rowById.values()].filter((row) => !seen.has(row));
  }
}
