import { buildBm25Index } from '../../../datasets/ranking/bm25.js';
import { indexByUniqueId } from '../../../datasets/ranking/file-reading.js';
import type { Paper, Search } from '../../../datasets/ranking/records.js';
import { inputError } from '../../../shared/errors.js';
import { topKIndices } from '../../../shared/math.js';
import { memoize } from '../../../shared/memoize.js';
import type { SentenceEncoder } from '../../text/encoder.js';
import type { UnifarOptions } from './options.js';
import { encodePassage, joinPaperText, type Passage } from './passages.js';

/** Hard negatives are drawn from this many of BM25's top results. */
const HARD_NEGATIVE_DEPTH = 30;

/** A client's papers, by row, with cached embeddings and BM25 indexes. */
export class Corpus {
  readonly #rowById: ReadonlyMap<string, { row: number }>;
  readonly #bm25ByCollection = new Map<string, (query: string) => Float32Array>();

  constructor(
    readonly papers: readonly Paper[],
    private readonly encoder: SentenceEncoder,
    private readonly options: UnifarOptions,
  ) {
    this.#rowById = indexByUniqueId(
      papers.map((paper, row) => ({ ...paper, row })),
      ({ id }) => id,
    );
  }

  readonly encodePaper = memoize((paper: Paper) => encodePassage(this.encoder, paper));

  /** The row of the paper that a paper-to-paper search starts from. Undefined for a question. */
  findQueryPaper({ paper, where }: Search): number | undefined {
    if (paper !== undefined && !this.#rowById.has(paper)) throw inputError(`${where}: there is no paper "${paper}".`);
    return this.#rowById.get(paper as string)?.row;
  }

  readonly encodeQuery = memoize((search: Search): Promise<Passage> => {
    const queryPaper = this.findQueryPaper(search);
    const byToken = this.options.questionUnits === 'tokens';
    if (queryPaper !== undefined) return this.encodePaper(this.papers[queryPaper]);
    return encodePassage(this.encoder, { title: '', text: search.question ?? '' }, { byToken });
  });

  /**
   * The gain of each relevant paper, by row. One that the corpus lacks gets a negative row, so that metrics count it as
   * missed.
   */
  readonly gains = memoize(({ relevant, paper }: Search) => {
    const others = Object.entries(relevant).filter(([id, gain]) => gain > 0 && id !== paper);
    return new Map(others.map(([id, gain], i) => [this.#rowById.get(id)?.row ?? -1 - i, gain]));
  });

  /**
   * Sets to -Infinity, in place, the scores of papers that a search must not return: its own, and those of other
   * collections.
   */
  maskExcluded(scores: Float32Array, search: Search): Float32Array {
    const queryPaper = this.findQueryPaper(search);
    const targetCollection = queryPaper === undefined ? search.collection : this.papers[queryPaper].collection;
    for (const [row, { collection }] of this.papers.entries())
      if (row === queryPaper || (targetCollection && collection !== targetCollection)) scores[row] = -Infinity;
    return scores;
  }

  /** Each collection has its own index, so that word frequencies are those of the collection that is searched. */
  bm25Scores(search: Search): Float32Array {
    const queryPaper = this.papers[this.findQueryPaper(search) as number] as Paper | undefined;
    const targetCollection = queryPaper?.collection ?? search.collection;
    const rows = this.papers.flatMap(({ collection }, row) =>
      !targetCollection || collection === targetCollection ? row : [],
    );
    const index =
      this.#bm25ByCollection.get(targetCollection) ??
      buildBm25Index(rows.map((row) => joinPaperText(this.papers[row])));
    this.#bm25ByCollection.set(targetCollection, index);
    const scores = new Float32Array(this.papers.length);
    for (const [i, score] of index(queryPaper ? joinPaperText(queryPaper) : (search.question ?? '')).entries())
      scores[rows[i]] = score;
    return this.maskExcluded(scores, search);
  }

  /** Papers that BM25 ranks highly for a search, and that are not known to be relevant. */
  readonly hardNegatives = memoize((search: Search) =>
    topKIndices(this.bm25Scores(search), HARD_NEGATIVE_DEPTH).filter((row) => !this.gains(search).has(row)),
  );
}
