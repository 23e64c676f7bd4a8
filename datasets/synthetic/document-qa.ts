import * as z from 'zod';
import { range } from '../../shared/math.js';
import type { SeededRandom } from '../../shared/random/seeded.js';
import { buildBm25Index } from '../ranking/bm25.js';
import { createRankingDataset, type RankingDataset } from '../ranking/dataset.js';
import { parseRankingRecord } from '../ranking/records.js';
import { chunkingSchema, selectTopChunks, splitIntoChunks } from '../ranking/text-chunks.js';

export const documentQaSchema = z.strictObject({
  name: z.literal('reports'),
  /** Each has 10 questions. */
  documents: z.int().min(2).max(1e4).default(150),
});

const QUESTION_KINDS = ['lookup', 'comparison', 'count', 'unanswerable'] as const;
const COLORS = ['red', 'green', 'blue', 'amber'];
const FACTS_PER_CHUNK = 10;
const UNKNOWN = 'unknown';

/** A stand-in for a language model. It answers correctly from the facts in its context, and knows nothing else. */
function answerFromContext(context: string, question: string): string {
  const facts = new Map(
    [...context.matchAll(/(crate\d+) is (\w+) and weighs (\d+) kg/g)].map(([, crate, color, kg]) => [
      crate,
      { color, kg: Number(kg) },
    ]),
  );
  const color = COLORS.find((each) => question.includes(each));
  if (color) return String([...facts.values()].filter((fact) => fact.color === color).length);
  const weights = (question.match(/crate\d+/g) ?? []).map((crate) => facts.get(crate)?.kg ?? Number.NaN);
  return weights.some(Number.isNaN) ? UNKNOWN : String(weights.length > 1 ? weights[0] > weights[1] : weights[0]);
}

/**
 * Documents that list facts, 20 to 200 chunks long. Each of 4 clients mostly asks one kind of question. A question is
 * scored by answering it from retrieved chunks (RAG) and from the whole document (long context).
 */
export function generateDocumentQa(
  { documents }: z.output<typeof documentQaSchema>,
  random: SeededRandom,
): RankingDataset {
  const settings = chunkingSchema.parse({});
  const fields = range(documents).flatMap((documentIndex) => {
    const id = `report-${documentIndex + 1}`;
    const site = documentIndex % QUESTION_KINDS.length;
    const crates = FACTS_PER_CHUNK * (20 + random.below(181));
    const text = range(crates)
      .map((i) => `Today crate${i} is ${COLORS[random.below(4)]} and weighs ${1 + random.below(99)} kg in all.`)
      .join('\n');
    const chunks = splitIntoChunks(text, settings);
    const scoreChunks = buildBm25Index(chunks);
    const crate = () => `crate${random.below(crates)}`;
    const questions = range(10).map(() => {
      const question = {
        lookup: `What does ${crate()} weigh?`,
        comparison: `Is ${crate()} heavier than ${crate()}?`,
        count: `${['How many crates are', 'Tell me the number that are', 'Count all that are'][random.below(3)]} ${COLORS[random.below(4)]}?`,
        unanswerable: `What does crate${crates + random.below(99)} weigh?`,
      }[QUESTION_KINDS[random.uniform() < 0.85 ? site : random.below(2) * 2]];
      const correctAnswer = answerFromContext(text, question);
      const ragAnswer = answerFromContext(
        selectTopChunks(chunks, scoreChunks(question), settings.top).join('\n'),
        question,
      );
      return {
        question,
        document: id,
        scores: { rag: Number(ragAnswer === correctAnswer), lc: 1 },
        abstains: ragAnswer === UNKNOWN,
        site: `site-${site + 1}`,
      };
    });
    return [{ id, title: `Stock report ${documentIndex + 1}`, type: 'inventory', text }, ...questions];
  });
  return createRankingDataset(
    'the reports',
    fields.map((each, i) => parseRankingRecord(each, `the reports, record ${i + 1}`, 'site')),
  );
}
