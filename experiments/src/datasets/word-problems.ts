import { join } from 'node:path';
import { toJsonLines } from '../../../datasets/formats/json.js';
import { openFile } from '../../../datasets/node/files.js';
import { readTexts, type TextRecord } from '../../../datasets/text-records.js';
import { evaluateArithmetic } from '../../../datasets/verifiers/evaluate-expression.js';
import { range } from '../../../shared/math.js';
import { SeededRandom } from '../../../shared/random/seeded.js';
import { type DatasetFiles, readText } from './files.js';

type WordProblem = Omit<TextRecord, 'where'>;

/** An answer is the bare expression. */
const readPublishedProblems = async (path: string): Promise<WordProblem[]> =>
  (await readTexts(await openFile(path))).records.map(({ prompt, answer, reference }) => ({
    prompt,
    answer: answer?.split(' = ')[0],
    reference,
  }));

/**
 * Reads those of ASDiv's problems whose formula is one expression that gives their answer. A regular expression is
 * enough, because the XML is flat and has no entities in those problems.
 */
async function readAsdiv(path: string): Promise<WordProblem[]> {
  const problems = (await readText(path)).split('<Problem ').slice(1);
  return problems.flatMap((xml) => {
    const field = (tag: string) => new RegExp(`<${tag}>([^<&]*)</`).exec(xml)?.[1];
    const body = field('Body');
    const question = field('Question');
    const [answer, reference] = field('Formula')?.split('=') ?? [];
    const isConsistent = body && question && evaluateArithmetic(answer ?? '') === Number(reference);
    return isConsistent && Number.parseFloat(field('Answer') ?? '') === Number(reference)
      ? [{ prompt: `${body} ${question}\n`, answer, reference }]
      : [];
  });
}

const problemReaders = {
  svamp: (source: string) => readPublishedProblems(join(source, 'svamp', 'SVAMP.json')),
  multiarith: (source: string) => readPublishedProblems(join(source, 'multiarith', 'MultiArith.json')),
  asdiv: (source: string) => readAsdiv(join(source, 'asdiv', 'ASDiv.xml')),
};

/** Returns a function that takes the next problems, as JSON Lines. Their order is the same for every seed. */
function createProblemSampler(problems: readonly WordProblem[]): (rows?: number) => string {
  const remaining = new SeededRandom('word problems').shuffled(problems);
  return (rows = remaining.length) => toJsonLines(remaining.splice(0, rows));
}

/** SVAMP and MultiArith together. Two sites get worked answers to warm up on, and the rest serve only as prompts. */
export async function convertWordProblems(source: string): Promise<DatasetFiles> {
  const take = createProblemSampler([
    ...(await problemReaders.svamp(source)),
    ...(await problemReaders.multiarith(source)),
  ]);
  return { 'test.jsonl': take(320), 'sites/a.jsonl': take(200), 'sites/b.jsonl': take(200), 'train.jsonl': take() };
}

/** How many problems of each set go where. */
const DOMAIN_SPLIT = { test: 150, validation: 40, site: 24, pool: 36, server: 120 };

/** SVAMP and MultiArith, with a site for each. The other files hold both sets, and name each problem's in `kind`. */
export async function convertWordDomains(source: string): Promise<DatasetFiles> {
  const readShuffled = async (kind: 'svamp' | 'multiarith') => {
    const distinct = new Map((await problemReaders[kind](source)).map((problem) => [problem.prompt, problem]));
    return new SeededRandom('word domains').shuffled([...distinct.values()]);
  };
  const svamp = await readShuffled('svamp');
  const multiarith = await readShuffled('multiarith');
  const takeFromBoth = (rows: number) =>
    range(rows).flatMap(() => [
      { ...svamp.pop(), kind: 'svamp' },
      { ...multiarith.pop(), kind: 'multiarith' },
    ]);
  const test = takeFromBoth(DOMAIN_SPLIT.test);
  return {
    'test.jsonl': toJsonLines(test),
    'server-test.jsonl': toJsonLines(test.slice(0, 40)),
    'validation.jsonl': toJsonLines(takeFromBoth(DOMAIN_SPLIT.validation)),
    'pool.jsonl': toJsonLines(takeFromBoth(DOMAIN_SPLIT.pool)),
    'server.jsonl': toJsonLines(takeFromBoth(DOMAIN_SPLIT.server)),
    'svamp.jsonl': toJsonLines(svamp.slice(0, DOMAIN_SPLIT.site)),
    'multiarith.jsonl': toJsonLines(multiarith.slice(0, DOMAIN_SPLIT.site)),
  };
}

/** How many problems of each kind go where. The rest are public prompts. */
const SKILL_SPLIT = { test: 200, validation: 60, site: 120 };

/**
 * The one-step problems of SVAMP and ASDiv, in two kinds of equal size: `sums` (+ and -) and `products` (* and /). Each
 * kind has a site with worked answers. The other files hold both kinds, and name each problem's in `kind`.
 */
export async function convertWordSkills(source: string): Promise<DatasetFiles> {
  const published = [...(await problemReaders.svamp(source)), ...(await problemReaders.asdiv(source))];
  const distinct = [...new Map(published.map((problem) => [problem.prompt, problem])).values()];
  const problems = new SeededRandom('word skills').shuffled(distinct);
  const ofKind = (kind: string, formula: RegExp) =>
    problems.filter(({ answer = '' }) => formula.test(answer)).map((problem) => ({ ...problem, kind }));
  const products = ofKind('products', /^[\d.]+[*/][\d.]+$/);
  const sums = ofKind('sums', /^[\d.]+[+-][\d.]+$/).slice(0, products.length);
  const takeFromBoth = (rows: number) =>
    toJsonLines(range(rows).flatMap(() => [...sums.splice(0, 1), ...products.splice(0, 1)]));
  return {
    'test.jsonl': takeFromBoth(SKILL_SPLIT.test),
    'validation.jsonl': takeFromBoth(SKILL_SPLIT.validation),
    'sums.jsonl': toJsonLines(sums.splice(0, SKILL_SPLIT.site)),
    'products.jsonl': toJsonLines(products.splice(0, SKILL_SPLIT.site)),
    'pool.jsonl': takeFromBoth(products.length),
  };
}
