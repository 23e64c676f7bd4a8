import * as z from 'zod';
import type { SeededRandom } from '../../shared/random.js';
import { range } from '../../shared/records.js';
import { bm25 } from './bm25.js';
import { bestChunks, chunkingSchema, chunksOf } from './chunks.js';
import { type Holdings, holdingsOf } from './holdings.js';
import { rankingRecordOf } from './records.js';

export const reportsSchema = z.strictObject({
  name: z.literal('reports'),
  /** Each has 10 questions. */
  documents: z.int().min(2).max(1e4).default(150),
});

const KINDS = ['lookup', 'comparison', 'count', 'unanswerable'] as const;
const COLORS = ['red', 'green', 'blue', 'amber'];
const FACTS_PER_CHUNK = 10;
const UNKNOWN = 'unknown';

/** The stand-in for an answering model. It reads the facts that it is handed without fault, and nothing else. */
function read(context: string, question: string): string {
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

/** Lists of facts, 20 to 200 chunks long. Each of 4 sites mostly asks one kind of question, and both routes are really run. */
export function generateReports({ documents }: z.output<typeof reportsSchema>, random: SeededRandom): Holdings {
  const settings = chunkingSchema.parse({});
  const fields = range(documents).flatMap((number) => {
    const id = `report-${number + 1}`;
    const site = number % KINDS.length;
    const crates = FACTS_PER_CHUNK * (20 + random.below(181));
    const text = range(crates)
      .map((i) => `Today crate${i} is ${COLORS[random.below(4)]} and weighs ${1 + random.below(99)} kg in all.`)
      .join('\n');
    const chunks = chunksOf(text, settings);
    const keywords = bm25(chunks);
    const crate = () => `crate${random.below(crates)}`;
    const questions = range(10).map(() => {
      const question = {
        lookup: `What does ${crate()} weigh?`,
        comparison: `Is ${crate()} heavier than ${crate()}?`,
        count: `${['How many crates are', 'Tell me the number that are', 'Count all that are'][random.below(3)]} ${COLORS[random.below(4)]}?`,
        unanswerable: `What does crate${crates + random.below(99)} weigh?`,
      }[KINDS[random.uniform() < 0.85 ? site : random.below(2) * 2]];
      const truth = read(text, question);
      const retrieved = read(bestChunks(chunks, keywords(question), settings.top).join('\n'), question);
      return {
        question,
        document: id,
        scores: { rag: Number(retrieved === truth), lc: 1 },
        abstains: retrieved === UNKNOWN,
        site: `site-${site + 1}`,
      };
    });
    return [{ id, title: `Stock report ${number + 1}`, type: 'inventory', text }, ...questions];
  });
  return holdingsOf(
    'the reports',
    fields.map((each, i) => rankingRecordOf(each, `the reports, record ${i + 1}`, 'site')),
  );
}
