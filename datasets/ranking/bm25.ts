import { mean } from '../../shared/math.js';
import { splitWords } from '../word-hashing.js';

/** Indexes texts, and returns a function that scores them all for a query. It is Lucene's BM25, with no stemming. */
export function buildBm25Index(texts: readonly string[], { k1 = 1.2, b = 0.75 } = {}): (query: string) => Float32Array {
  const postings = new Map<string, { rows: number[]; counts: number[] }>();
  const lengths = texts.map((text, row) => {
    const words = splitWords(text.toLowerCase());
    for (const word of words) {
      const posting = postings.get(word) ?? { rows: [], counts: [] };
      postings.set(word, posting);
      if (posting.rows.at(-1) !== row) {
        posting.rows.push(row);
        posting.counts.push(0);
      }
      posting.counts[posting.counts.length - 1]++;
    }
    return words.length;
  });
  const meanLength = mean(lengths);
  const lengthNorms = lengths.map((length) => k1 * (1 - b + (b * length) / meanLength));
  return (query) => {
    const scores = new Float32Array(texts.length);
    for (const word of splitWords(query.toLowerCase())) {
      const { rows = [], counts = [] } = postings.get(word) ?? {};
      const idf = Math.log(1 + (texts.length - rows.length + 0.5) / (rows.length + 0.5));
      for (let i = 0; i < rows.length; i++) scores[rows[i]] += (idf * counts[i]) / (counts[i] + lengthNorms[rows[i]]);
    }
    return scores;
  };
}
