// The simple ways to anonymize that IntentAnony is compared with.
import { ELISION, REMOVED, type Span } from '../../applications/anonymizer/cues.js';
import { findWords } from '../../applications/anonymizer/training-examples.js';
import { groupIndicesByValue } from '../../datasets/partition.js';
import { splitWords } from '../../datasets/word-hashing.js';
import type { SeededRandom } from '../../shared/random/seeded.js';

// From the end, so that a replacement does not shift the spans that are still to come.
const replaceSpans = (text: string, spans: readonly Span[], replacement: string) =>
  spans.reduceRight((edited, { start, end }) => edited.slice(0, start) + replacement + edited.slice(end), text);

export const maskEntities = (text: string, entities: readonly Span[]) => replaceSpans(text, entities, REMOVED);

/** Takes random words out of all of an author's texts, until a `fraction` of their words is gone. */
export function elideRandomWords(texts: readonly string[], fraction: number, random: SeededRandom): string[] {
  const uses = groupIndicesByValue(texts.flatMap(findWords).map(({ word }) => word));
  let wordsLeft = fraction * splitWords(texts.join('\n')).length;
  const chosen = new Set<string>();
  for (const [word, { length }] of random.shuffled([...uses])) {
    if (length > wordsLeft) continue;
    chosen.add(word);
    wordsLeft -= length;
  }
  return texts.map((text) =>
    replaceSpans(
      text,
      findWords(text).filter(({ word }) => chosen.has(word)),
      ELISION,
    ),
  );
}
