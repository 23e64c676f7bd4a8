import { bm25 } from '../../datasets/ranking/bm25.js';
import { byId } from '../../datasets/ranking/lines.js';
import { topOf } from '../../datasets/ranking/metrics.js';
import type { Paper, Search } from '../../datasets/ranking/records.js';
import type { Encoder } from '../../models/text/encoder.js';
import { inputError } from '../../shared/errors.js';
import { remembered } from '../ranking/ranker.js';
import type { Options } from './options.js';
import { type Passage, passageOf, textOf } from './passages.js';

/** Negatives are drawn from this many of BM25's best. */
const HARD = 30;

/** The papers that a client holds, by number, and what the frozen encoder and BM25 make of them. */
export class Library {
  readonly #rows: ReadonlyMap<string, { row: number }>;
  readonly #keywords = new Map<string, (query: string) => Float32Array>();

  constructor(
    readonly papers: readonly Paper[],
    private readonly encoder: Encoder,
    private readonly options: Options,
  ) {
    this.#rows = byId(
      papers.map((paper, row) => ({ ...paper, row })),
      ({ id }) => id,
    );
  }

  readonly passage = remembered((paper: Paper) => passageOf(this.encoder, paper));

  /** The paper that a search starts from, if it has no question. */
  origin({ paper, where }: Search): number | undefined {
    if (paper !== undefined && !this.#rows.has(paper)) throw inputError(`${where}: there is no paper "${paper}".`);
    return this.#rows.get(paper as string)?.row;
  }

  readonly probe = remembered((search: Search): Promise<Passage> => {
    const origin = this.origin(search);
    const byToken = this.options.questionUnits === 'tokens';
    if (origin !== undefined) return this.passage(this.papers[origin]);
    return passageOf(this.encoder, { title: '', text: search.question ?? '' }, { byToken });
  });

  /** A relevant paper that is not here gets a number below 0, and so counts as missed. */
  readonly gains = remembered(({ relevant, paper }: Search) => {
    const others = Object.entries(relevant).filter(([id, gain]) => gain > 0 && id !== paper);
    return new Map(others.map(([id, gain], i) => [this.#rows.get(id)?.row ?? -1 - i, gain]));
  });

  /** Takes out of `scores`, in place, the papers that a search must not find: its own, and those of other collections. */
  narrowed(scores: Float32Array, search: Search): Float32Array {
    const origin = this.origin(search);
    const within = origin === undefined ? search.collection : this.papers[origin].collection;
    for (const [row, { collection }] of this.papers.entries())
      if (row === origin || (within && collection !== within)) scores[row] = -Infinity;
    return scores;
  }

  /** Each collection has an index of its own, so that its words are as rare as they are there. */
  keywordScores(search: Search): Float32Array {
    const origin = this.papers[this.origin(search) as number] as Paper | undefined;
    const within = origin?.collection ?? search.collection;
    const rows = this.papers.flatMap(({ collection }, row) => (!within || collection === within ? row : []));
    const index = this.#keywords.get(within) ?? bm25(rows.map((row) => textOf(this.papers[row])));
    this.#keywords.set(within, index);
    const scores = new Float32Array(this.papers.length);
    for (const [i, score] of index(origin ? textOf(origin) : (search.question ?? '')).entries())
      scores[rows[i]] = score;
    return this.narrowed(scores, search);
  }

  /** Papers that share a question's words, and are not known to answer it. */
  readonly lookalikes = remembered((search: Search) =>
    topOf(this.keywordScores(search), HARD).filter((row) => !this.gains(search).has(row)),
  );
}
