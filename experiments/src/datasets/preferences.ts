import { toJsonLines } from '../../../datasets/formats/json.js';
import { SeededRandom } from '../../../shared/random/seeded.js';
import { type DatasetFiles, readText } from './files.js';

/** `verdict` is 1 or 2 for the better answer, and anything else for a tie, which gives no pair. */
const toPreferencePair = (prompt: string, answers: readonly unknown[], verdict?: number) =>
  verdict === 1 || verdict === 2
    ? [{ prompt, chosen: String(answers[verdict - 1]), rejected: String(answers[2 - verdict]) }]
    : [];

const SITES = 3;
const TEST_EVERY = 5;

/** All the pairs of one prompt go to one site, or to the test. */
function splitByPrompt(pairs: readonly { prompt: string }[]): DatasetFiles {
  const prompts = new SeededRandom('preferences').shuffled([...new Set(pairs.map(({ prompt }) => prompt))]);
  const test: object[] = [];
  const train: object[] = [];
  for (const pair of pairs) {
    const promptIndex = prompts.indexOf(pair.prompt);
    if (promptIndex % TEST_EVERY === 0) test.push(pair);
    else train.push({ ...pair, site: `site-${promptIndex % SITES}` });
  }
  return { 'test.jsonl': toJsonLines(test), 'train.jsonl': toJsonLines(train) };
}

/** PandaLM's pairs, each labelled by the majority of its three annotators. */
export async function convertPandaLm(source: string): Promise<DatasetFiles> {
  const rows: Record<string, unknown>[] = JSON.parse(await readText(source, 'pandalm-preferences', 'testset-v1.json'));
  return splitByPrompt(
    rows.flatMap(({ instruction, input, response1, response2, annotator1, annotator2, annotator3 }) =>
      toPreferencePair(
        `${[instruction, input].filter(Boolean).join('\n')}\n`,
        [response1, response2],
        [1, 2].find((side) => [annotator1, annotator2, annotator3].filter((vote) => vote === side).length >= 2),
      ),
    ),
  );
}

/** QA-Feedback: each question has four answers, and a verdict on each pair of them. */
export async function convertQaFeedback(source: string): Promise<DatasetFiles> {
  type FeedbackRow = Record<string, string> & { preference: number[] };
  const rows: FeedbackRow[] = JSON.parse(await readText(source, 'qa-feedback', 'dev_feedback.json.gz'));
  // In the order of `preference`: (1, 2), (1, 3), (1, 4), (2, 3), (2, 4), (3, 4).
  const answers = [1, 2, 3, 4];
  const answerPairs = answers.flatMap((first) => answers.slice(first).map((second) => [first, second]));
  return splitByPrompt(
    rows.flatMap((row) =>
      answerPairs.flatMap((answerPair, i) =>
        toPreferencePair(
          `${row.question}\n`,
          answerPair.map((answer) => row[`prediction ${answer}`]),
          row.preference[i],
        ),
      ),
    ),
  );
}

async function readReviews(source: string, split: string) {
  const rows = (await readText(source, 'sst2', `${split}.tsv`)).trim().split('\n');
  return new SeededRandom('reviews').shuffled(rows.map((row) => row.split('\t')));
}

const OPENING_WORDS = 3;
const MAX_WORDS = 16;

/** A positive sentence of SST-2 is chosen over a negative one. Both are short enough for the label to fit what is read. */
export async function convertSentimentPairs(source: string): Promise<DatasetFiles> {
  const buildPairs = async (split: string) => {
    const short = (await readReviews(source, split)).filter(([text]) => text.split(' ').length <= MAX_WORDS);
    const [negative, positive] = ['0', '1'].map((wanted) =>
      short.flatMap(([text, label]) => (label === wanted ? text : [])),
    );
    return toJsonLines(
      positive.slice(0, negative.length).flatMap((text, i) => toPreferencePair('', [text, negative[i]], 1)),
    );
  };
  return { 'train.jsonl': await buildPairs('train'), 'test.jsonl': await buildPairs('dev') };
}

/** The first words of each sentence, as a prompt. */
export async function convertReviewOpenings(source: string): Promise<DatasetFiles> {
  const buildOpenings = async (split: string) =>
    toJsonLines(
      (await readReviews(source, split)).map(([text]) => ({ prompt: text.split(' ', OPENING_WORDS).join(' ') })),
    );
  return { 'train.jsonl': await buildOpenings('train'), 'test.jsonl': await buildOpenings('test') };
}
