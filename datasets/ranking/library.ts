import * as z from 'zod';
import type { SeededRandom } from '../../shared/random.js';
import { range } from '../../shared/records.js';
import { type Holdings, holdingsOf } from './holdings.js';
import { FACETS, rankingRecordOf } from './records.js';

export const librarySchema = z.strictObject({
  name: z.literal('library'),
  papers: z.int().min(8).max(1e5).default(400),
});

const TERMS = 12;

/** Papers with a term for each facet. A question names two of a paper's three terms, by words that no paper uses. */
export function generateLibrary({ papers }: z.output<typeof librarySchema>, random: SeededRandom): Holdings {
  const terms = range(papers).map(() => FACETS.map(() => random.below(TERMS)));
  const withTerms = (wanted: number[], facets: number[]) =>
    range(papers).flatMap((other) => (facets.every((f) => terms[other][f] === wanted[f]) ? `paper-${other + 1}` : []));
  const fields = terms.flatMap(([topic, tool, effect], i) => {
    const id = `paper-${i + 1}`;
    const facet = random.below(FACETS.length);
    const text = `BACKGROUND We study topic${topic}. METHODS We apply tool${tool}. RESULTS We find effect${effect}.`;
    return [
      { id, title: `Report ${i + 1}`, text },
      { question: `does gadget${tool} help with field${topic}`, relevant: withTerms(terms[i], [0, 1]) },
      { paper: id, facet: FACETS[facet], relevant: withTerms(terms[i], [facet]).filter((other) => other !== id) },
    ];
  });
  return holdingsOf(
    'the library',
    fields.map((each, i) => rankingRecordOf(each, `the library, record ${i + 1}`)),
  );
}
