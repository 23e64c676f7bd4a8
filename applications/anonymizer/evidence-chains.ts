// The paper guesses each attribute from all of an author's posts, and traces the guess to its evidence. It asks a large
// model. This does the same with a nearest-centroid classifier on the words' vectors, which clients fit by sums.
import { groupIndicesByValue } from '../../datasets/partition.js';
import type { PersonalAttribute } from '../../datasets/ranking/attribute-and-intent-labels.js';
import { getRecordOwner } from '../../datasets/ranking/dataset.js';
import type { Post } from '../../datasets/ranking/records.js';
import { splitWords } from '../../datasets/word-hashing.js';
import { type ExposureBudgets, exceedsLevel } from '../../models/ranking/intent-anony/exposure-budgets.js';
import { argmax, range, total } from '../../shared/math.js';
import { memoize } from '../../shared/memoize.js';
import { dot, rowViews } from '../../shared/tensor/rows.js';
import { float32, type HostTensor } from '../../shared/tensor/tensor.js';
import { ATTRIBUTE_CLASSES, classifyValue } from './attribute-classes.js';
import type { Cue } from './cues.js';
import { FUNCTION_WORDS } from './patterns.js';
import { findWords, LEARNED_CUE_LEVEL, type WordEmbedder } from './training-examples.js';

/** A guess from fewer different words than this is mostly noise. */
const MIN_DISTINCT_WORDS = 50;

const FUNCTION_WORD = new RegExp(`^(?:${FUNCTION_WORDS}|not)$`);

/** Grammar needs the function words, and the "don" of "don't". */
const findContentWords = (text: string) =>
  findWords(text).filter(({ word, end }) => !FUNCTION_WORD.test(word) && !/^['’]t/.test(text.slice(end, end + 2)));

/**
 * For each of `ATTRIBUTE_CLASSES`, the sum of the vectors of the different words that each of its authors uses, and then
 * their number. All is divided by the number of all the words, which bounds it. [classes, width + 1]
 */
export async function sumWordsByClass(
  posts: readonly Post[],
  embedWord: WordEmbedder,
  width: number,
): Promise<HostTensor> {
  const sums = float32(new Float32Array(ATTRIBUTE_CLASSES.length * (width + 1)), [ATTRIBUTE_CLASSES.length, width + 1]);
  const classSums = rowViews(sums);
  let wordCount = 0;
  for (const rows of groupIndicesByValue(posts.map((post) => getRecordOwner(post) as string)).values()) {
    const profile: Post['profile'] = Object.assign({}, ...rows.map((row) => posts[row].profile));
    const classes = Object.entries(profile ?? {}).map(([key, value]) => classifyValue(key as PersonalAttribute, value));
    if (classes.length === 0) continue;
    const words = new Set(rows.flatMap((row) => findContentWords(posts[row].post).map(({ word }) => word)));
    const authorSum = new Float64Array(width + 1);
    for (const word of words) {
      const vector = await embedWord(word);
      for (let i = 0; i < width; i++) authorSum[i] += vector[i];
    }
    authorSum[width] = words.size;
    for (const index of classes) for (let i = 0; i <= width; i++) classSums[index][i] += authorSum[i];
    wordCount += words.size;
  }
  for (let i = 0; i < sums.data.length; i++) sums.data[i] /= wordCount || 1;
  return sums;
}

/**
 * Returns a function from a word's vector to its evidence for each class: (word − m) · (class's mean − m) × the class's
 * prior, where m is the mean word. The prior keeps a rare class's noisy mean from dominating.
 */
export function createWordScorer(sums: HostTensor): (vector: ArrayLike<number>) => number[] {
  const classSums = rowViews(sums);
  const width = sums.shape[1] - 1;
  const classifiers = ATTRIBUTE_CLASSES.map(({ attribute }, index) => {
    const siblings = classSums.filter((_, other) => ATTRIBUTE_CLASSES[other].attribute === attribute);
    const pooled = range(width + 1).map((i) => total(siblings.map((row) => row[i])));
    // An attribute that no profile gave has no words.
    const scale = pooled[width] > 0 ? 1 / pooled[width] : 0;
    const meanWord = pooled.slice(0, width).map((sum) => sum * scale);
    const own = classSums[index];
    const weights = Float32Array.from(meanWord, (value, i) => (own[i] - own[width] * value) * scale);
    return { weights, bias: -dot(weights, meanWord) };
  });
  return (vector) => classifiers.map(({ weights, bias }) => dot(weights, vector) + bias);
}

export interface WordEvidence {
  readonly word: string;
  /** How often the author uses it, which is what its removal costs. */
  readonly count: number;
  /** For each class. */
  readonly scores: readonly number[];
}

/**
 * An author's evidence for a class is the sum over their words, and is 0 at the prior. This repeatedly takes out the word
 * that lowers the positive evidence most for its cost, until none is left or `maxWords` are spent. It returns those
 * words in order, each with the class that it supported most.
 */
export function selectEvidence(words: readonly WordEvidence[], maxWords: number) {
  const evidence = range(words[0]?.scores.length ?? 0).map((i) => total(words.map(({ scores }) => scores[i])));
  const remaining = new Set(words);
  const chain: { word: string; classIndex: number }[] = [];
  let wordsLeft = maxWords;
  for (;;) {
    const excess = evidence.map((value) => Math.max(0, value));
    let best: WordEvidence | undefined;
    let bestGain = 0;
    for (const candidate of remaining) {
      const gain = candidate.count <= wordsLeft ? dot(candidate.scores, excess) / candidate.count : 0;
      if (gain <= bestGain) continue;
      best = candidate;
      bestGain = gain;
    }
    if (!best) return chain;
    chain.push({ word: best.word, classIndex: argmax(best.scores.map((score, i) => score * excess[i])) });
    for (const [i, score] of best.scores.entries()) evidence[i] -= score;
    remaining.delete(best);
    wordsLeft -= best.count;
  }
}

/** Returns a detector for all of an author's texts, which marks at most `fraction` of their words. */
export function createChainDetector(sums: HostTensor, embedWord: WordEmbedder, fraction: number) {
  // The embedder gives a word the same vector each time.
  const scoreWord = memoize(createWordScorer(sums));
  return async (texts: readonly string[], budgets: readonly ExposureBudgets[]): Promise<Cue[][]> => {
    const wordsByText = texts.map(findContentWords);
    const uses = groupIndicesByValue(wordsByText.flat().map(({ word }) => word));
    if (uses.size < MIN_DISTINCT_WORDS) return texts.map(() => []);

    const mustHide = ATTRIBUTE_CLASSES.map(({ attribute }) =>
      budgets.some((budget) => exceedsLevel(LEARNED_CUE_LEVEL, budget[attribute])),
    );
    const words: WordEvidence[] = [];
    for (const [word, { length: count }] of uses) {
      const scores = scoreWord(await embedWord(word)).map((score, i) => (mustHide[i] ? score : 0));
      words.push({ word, count, scores });
    }
    const maxWords = fraction * total(texts.map((text) => splitWords(text).length));
    const classByWord = new Map(
      selectEvidence(words, maxWords).map(({ word, classIndex }) => [word, ATTRIBUTE_CLASSES[classIndex]]),
    );
    return wordsByText.map((textWords) =>
      textWords.flatMap(({ word, start, end }): Cue[] => {
        const guess = classByWord.get(word);
        if (!guess) return [];
        const reason = `with the author's other words, it suggests "${guess.name}"`;
        return [{ start, end, attribute: guess.attribute, level: LEARNED_CUE_LEVEL, reason }];
      }),
    );
  };
}
