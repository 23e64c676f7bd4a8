import { type Catalogue, positionsOf } from '../../datasets/ranking/catalogue.js';
import type { RankingExamples } from '../../datasets/ranking/holdings.js';
import { type Impression, ofKind, type RankingRecord } from '../../datasets/ranking/records.js';
import { inputError } from '../../shared/errors.js';
import { remembered } from './ranker.js';

/** An impression in the catalogue's numbers. */
export interface Choice {
  readonly record: Impression;
  readonly history: readonly number[];
  readonly clicked: readonly number[];
  readonly skipped: readonly number[];
}

/** Reads impressions against a catalogue. An item that it lacks is passed over, and so is an impression that is left with no click. */
export class Choices {
  readonly #rows: ReadonlyMap<string, number>;

  constructor({ items }: Catalogue) {
    if (items.length < 2) throw inputError('The catalogue needs at least 2 items. Name it with public.');
    this.#rows = positionsOf(items.map(({ id }) => id));
  }

  known(ids: readonly string[]): number[] {
    return ids.map((id) => this.#rows.get(id)).filter((row) => row !== undefined);
  }

  #among(records: readonly RankingRecord[]): Choice[] {
    return ofKind('impression', records)
      .map((record) => {
        const [history, clicked, skipped] = [record.history, record.clicked, record.skipped].map((ids) =>
          this.known(ids),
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

  readonly in = remembered((data: RankingExamples) => {
    const train = this.#among(data.train);
    const test = this.#among(data.test);
    if (train.length === 0)
      throw inputError(
        `${data.train[0].where}: neither this nor any other training record has a click on an item of the catalogue.`,
      );
    return { test, clicks: train.flatMap((choice) => choice.clicked.map((item) => ({ ...choice, item }))) };
  });

  /** What a query allows, or else all that it has not seen. `add` numbers an item that is given whole. */
  candidatesOf(
    { where, candidates, history }: Impression,
    add?: (item: Exclude<NonNullable<typeof candidates>[number], string>) => number,
  ) {
    if (!candidates) return this.unseen(this.known(history));
    return candidates.map((each) => {
      const row = typeof each === 'string' ? this.#rows.get(each) : (add?.(each) ?? this.#rows.get(each.id));
      if (row !== undefined) return row;
      throw inputError(`${where}: the catalogue has no "${typeof each === 'string' ? each : each.id}".`);
    });
  }

  unseen(history: readonly number[]): number[] {
    const seen = new Set(history);
    return [...this.#rows.values()].filter((row) => !seen.has(row));
  }
}
