import { join } from 'node:path';
import { jsonLines } from '../../datasets/formats/json.js';
import { readMaybeGzipped } from '../../datasets/node/files.js';
import { SeededRandom } from '../../shared/random.js';
import { range } from '../../shared/records.js';

type Files = Record<string, string>;

const textOf = async (...path: string[]) => new TextDecoder().decode((await readMaybeGzipped(join(...path))).bytes);

/** `verdict` is 1 or 2 for the better answer, and anything else for a tie, which gives no pair. */
const pairOf = (prompt: string, answers: readonly unknown[], verdict?: number) =>
  verdict === 1 || verdict === 2
    ? [{ prompt, chosen: String(answers[verdict - 1]), rejected: String(answers[2 - verdict]) }]
    : [];

const [SITES, TEST_EVERY] = [3, 5];

/** All the pairs of one prompt go to one site, or to the test. */
function byPrompt(pairs: readonly { prompt: string }[]): Files {
  const prompts = new SeededRandom('preferences').shuffled([...new Set(pairs.map(({ prompt }) => prompt))]);
  const placed = pairs.map((pair) => ({ pair, place: prompts.indexOf(pair.prompt) }));
  return {
    'test.jsonl': jsonLines(placed.flatMap(({ pair, place }) => (place % TEST_EVERY ? [] : pair))),
    'train.jsonl': jsonLines(
      placed.flatMap(({ pair, place }) => (place % TEST_EVERY ? { ...pair, site: `site-${place % SITES}` } : [])),
    ),
  };
}

/** By the majority of its three annotators. */
export async function pandalm(source: string): Promise<Files> {
  const rows: Record<string, unknown>[] = JSON.parse(await textOf(source, 'pandalm-preferences', 'testset-v1.json'));
  return byPrompt(
    rows.flatMap(({ instruction, input, response1, response2, annotator1, annotator2, annotator3 }) =>
      pairOf(
        `${[instruction, input].filter(Boolean).join('\n')}\n`,
        [response1, response2],
        [1, 2].find((side) => [annotator1, annotator2, annotator3].filter((vote) => vote === side).length >= 2),
      ),
    ),
  );
}

/** Each question has four answers, and a verdict on each two of them. */
export async function qaFeedback(source: string): Promise<Files> {
  type Row = Record<string, string> & { preference: number[] };
  const rows: Row[] = JSON.parse(await textOf(source, 'qa-feedback', 'dev_feedback.json.gz'));
  const compared = range(4).flatMap((first) => range(first).map((second) => [second + 1, first + 1]));
  compared.sort(([a], [b]) => a - b);
  return byPrompt(
    rows.flatMap((row) =>
      compared.flatMap((two, i) =>
        pairOf(
          `${row.question}\n`,
          two.map((answer) => row[`prediction ${answer}`]),
          row.preference[i],
        ),
      ),
    ),
  );
}

async function reviews(source: string, split: string) {
  const rows = (await textOf(source, 'sst2', `${split}.tsv`)).trim().split('\n');
  return new SeededRandom('reviews').shuffled(rows.map((row) => row.split('\t')));
}

const [OPENING_WORDS, MAX_WORDS] = [3, 16];

/** A positive sentence of SST-2 is chosen over a negative one. Both are short enough for the label to fit what is read. */
export async function sentimentPairs(source: string): Promise<Files> {
  const pairsIn = async (split: string) => {
    const short = (await reviews(source, split)).filter(([text]) => text.split(' ').length <= MAX_WORDS);
    const [bad, good] = ['0', '1'].map((wanted) => short.flatMap(([text, label]) => (label === wanted ? text : [])));
    return jsonLines(good.slice(0, bad.length).flatMap((text, i) => pairOf('', [text, bad[i]], 1)));
  };
  return { 'train.jsonl': await pairsIn('train'), 'test.jsonl': await pairsIn('dev') };
}

/** The first words of each sentence, as a prompt. */
export async function reviewOpenings(source: string): Promise<Files> {
  const openingsIn = async (split: string) =>
    jsonLines((await reviews(source, split)).map(([text]) => ({ prompt: text.split(' ', OPENING_WORDS).join(' ') })));
  return { 'train.jsonl': await openingsIn('train'), 'test.jsonl': await openingsIn('test') };
}
