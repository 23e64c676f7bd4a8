import type { TextRecord } from '../../datasets/texts.js';
import type { LoadedModel } from '../../models/language/loaded.js';
import { SeededRandom } from '../../shared/random.js';
import { mean, range } from '../../shared/records.js';
import { sequencesOf } from '../common/texts.js';
import { sigmoid } from './contrast.js';

/** The rows that are held out as a probe: the same in every round, and never more than half. */
export const probeRows = (seed: number, rows: number, wanted: number) =>
  new Set(new SeededRandom(seed, 'probe').sample(range(rows), Math.min(wanted, rows >> 1)));

/** Of all the changes that a learner's probe has shown. */
export interface Changes {
  readonly count: number;
  readonly squares: number;
}

/** Step 7: rewards each batch by what it did to the learner's loss on the probe. */
export class Probe {
  #level = 0;

  private constructor(
    private readonly measure: () => Promise<number>,
    public changes: Changes,
  ) {}

  static async open(
    loaded: LoadedModel,
    records: readonly TextRecord[],
    changes: Changes = { count: 0, squares: 0 },
  ): Promise<Probe> {
    const sequences = records.flatMap((record) => sequencesOf(loaded.model, record).slice(-1));
    const probe = new Probe(async () => {
      const perplexities = (await loaded.score(sequences)).map(({ logProbs }) => Math.exp(-mean(logProbs)));
      return sequences.length ? Math.log(mean(perplexities)) : 0;
    }, changes);
    probe.#level = await probe.measure();
    return probe;
  }

  /** Above 0.5 exactly when the probe has improved since it was last measured. */
  async reward(): Promise<number> {
    const before = this.#level;
    this.#level = await this.measure();
    const change = before - this.#level;
    this.changes = { count: this.changes.count + 1, squares: this.changes.squares + change ** 2 };
    return sigmoid(change / (Math.sqrt(this.changes.squares / this.changes.count) + 1e-8));
  }
}
