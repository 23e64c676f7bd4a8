import * as z from 'zod';
import { range } from '../../shared/math.js';
import type { SeededRandom } from '../../shared/random/seeded.js';
import { createRankingDataset, type RankingDataset } from '../ranking/dataset.js';
import { FACETS, parseRankingRecord } from '../ranking/records.js';

export const paperSearchSchema = z.strictObject({
  name: z.literal('library'),
  papers: z.int().min(8).max(1e5).default(400),
});

const TERMS_PER_FACET = 12;

/** Papers with a term for each facet. A question names two of a paper's three terms, by words that no paper uses. */
export function generatePaperSearch(
  { papers }: z.output<typeof paperSearchSchema>,
  random: SeededRandom,
): RankingDataset {
  const terms = range(papers).map(() => FACETS.map(() => random.below(TERMS_PER_FACET)));
  const findPapersWithTerms = (queryTerms: number[], facets: number[]) =>
    range(papers).flatMap((other) =>
      facets.every((f) => terms[other][f] === queryTerms[f]) ? `paper-${other + 1}` : [],
    );
  const fields = terms.flatMap(([topic, tool, effect], i) => {
    const id = `paper-${i + 1}`;
    const facet = random.below(FACETS.length);
    const text = `BACKGROUND We study topic${topic}. METHODS We apply tool${tool}. RESULTS We find effect${effect}.`;
    return [
      { id, title: `Report ${i + 1}`, text },
      { question: `does gadget${tool} help with field${topic}`, relevant: findPapersWithTerms(terms[i], [0, 1]) },
      {
        paper: id,
        facet: FACETS[facet],
        relevant: findPapersWithTerms(terms[i], [facet]).filter((other) => other !== id),
      },
    ];
  });
  return createRankingDataset(
    'the library',
    fields.map((record, i) => parseRankingRecord(record, `the library, record ${i + 1}`)),
  );
}
