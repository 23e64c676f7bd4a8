import { join } from 'node:path';
import { evaluateArithmetic } from '../../datasets/arithmetic.js';
import { jsonLines } from '../../datasets/formats/json.js';
import { readMaybeGzipped } from '../../datasets/node/files.js';
import { readTexts, type TextRecord } from '../../datasets/texts.js';
import { SeededRandom } from '../../shared/random.js';

type Problem = Omit<TextRecord, 'where'>;

/** An answer is the bare expression. */
const published = async (path: string): Promise<Problem[]> =>
  readTexts(await readMaybeGzipped(path)).records.map(({ prompt, answer, reference }) => ({
    prompt,
    answer: answer?.split(' = ')[0],
    reference,
  }));

/** Those of ASDiv's problems whose formula is one expression that gives their answer. Its XML is flat, and uses no entities in those. */
async function asdiv(path: string): Promise<Problem[]> {
  const problems = new TextDecoder()
    .decode((await readMaybeGzipped(path)).bytes)
    .split('<Problem ')
    .slice(1);
  return problems.flatMap((xml) => {
    const field = (tag: string) => new RegExp(`<${tag}>([^<&]*)</`).exec(xml)?.[1];
    const [body, question, [answer, reference] = []] = [field('Body'), field('Question'), field('Formula')?.split('=')];
    const sound = body && question && evaluateArithmetic(answer ?? '') === Number(reference);
    return sound && Number.parseFloat(field('Answer') ?? '') === Number(reference)
      ? [{ prompt: `${body} ${question}\n`, answer, reference }]
      : [];
  });
}

const sets = {
  svamp: (source: string) => published(join(source, 'svamp', 'SVAMP.json')),
  multiarith: (source: string) => published(join(source, 'multiarith', 'MultiArith.json')),
  asdiv: (source: string) => asdiv(join(source, 'asdiv', 'ASDiv.xml')),
};

/** Deals problems out as JSON Lines, in an order that is the same for every seed. */
function dealer(problems: readonly Problem[]): (rows?: number) => string {
  const left = new SeededRandom('word problems').shuffled(problems);
  return (rows = left.length) => jsonLines(left.splice(0, rows));
}

/** SVAMP and MultiArith together. Two sites get worked answers to warm up on, and the rest serve only as prompts. */
export async function wordProblems(source: string): Promise<Record<string, string>> {
  const deal = dealer([...(await sets.svamp(source)), ...(await sets.multiarith(source))]);
  return { 'test.jsonl': deal(320), 'sites/a.jsonl': deal(200), 'sites/b.jsonl': deal(200), 'train.jsonl': deal() };
}

/** A folder for each set. The top folder's training file is a pool drawn from all three, and its test file joins theirs. */
export async function wordDomains(source: string): Promise<Record<string, string>> {
  const files: Record<string, string> = { 'train.jsonl': '', 'test.jsonl': '' };
  for (const [name, read] of Object.entries(sets)) {
    const deal = dealer(await read(source));
    const [test, train] = [deal(80), deal(120)];
    Object.assign(files, { [`${name}/test.jsonl`]: test, [`${name}/train.jsonl`]: train });
    files['test.jsonl'] += test;
    files['train.jsonl'] += deal(40);
  }
  return files;
}
