import { join } from 'node:path';
import { isAbstention, scoreAnswer } from '../../../applications/rag-router/answer-scoring.js';
import { toJsonLines } from '../../../datasets/formats/json.js';
import { openFile } from '../../../datasets/node/files.js';
import { readJsonValues } from '../../../datasets/ranking/file-reading.js';
import { mean } from '../../../shared/math.js';
import type { DatasetFiles } from './files.js';

/** The models whose answers LaRA has stored. */
const ANSWERERS = [
  'claude-3-5-sonnet-20241022',
  'gpt-4o',
  'gpt-4o-mini',
  'llama-3.1-8b',
  'llama-3.2-3b',
  'mistral-nemo',
  'qwen2.5-72b-instruct',
  'qwen2.5-7b-instruct',
];

/** LaRA's kinds of task, as the router's verdicts name them. */
const TASKS = { location: 'lookup', comp: 'comparison', reasoning: 'reasoning', hallu: 'unanswerable' };
const CHARACTERS_PER_TOKEN = 4;
const RULE = { lenientScoring: true };

interface LaraDocument {
  readonly document: string;
  readonly type: string;
  readonly characters: number;
  readonly opening: string;
}

interface LaraQuestion {
  readonly id: number;
  readonly task: keyof typeof TASKS;
  readonly document: string;
  readonly question: string;
  readonly truth: string;
}

interface LaraAnswers {
  readonly id: number;
  readonly rag: string | null;
  readonly lc: string | null;
}

/** LaRA's questions, with the mean score of these models' stored answers. A question that none answered both ways is left out. */
async function convertLara(source: string, answerers: readonly string[]): Promise<DatasetFiles> {
  const read = async <T>(name: string) =>
    (await readJsonValues(await openFile(join(source, 'lara-full', `${name}.jsonl.gz`)))).map(
      ({ value }) => value as T,
    );
  const documents = (await read<LaraDocument>('documents')).map(({ document, type, characters, opening }) => ({
    id: document,
    type,
    title: document.replace(/^.*\/|\.\w+$/g, ''),
    text: opening,
    fullLength: Math.round(characters / CHARACTERS_PER_TOKEN),
  }));
  const answersByModel: Map<number, LaraAnswers>[] = [];
  for (const answerer of answerers)
    answersByModel.push(new Map((await read<LaraAnswers>(`answers/${answerer}`)).map((each) => [each.id, each])));
  const questions = (await read<LaraQuestion>('questions')).flatMap(({ id, task, document, question, truth }) => {
    const answers = answersByModel.flatMap((byId) => {
      const { rag, lc } = byId.get(id) ?? {};
      return rag && lc ? { rag, lc } : [];
    });
    if (answers.length === 0) return [];
    const score = (route: 'rag' | 'lc') => mean(answers.map((each) => scoreAnswer(each[route], truth, question, RULE)));
    const abstains = answerers.length === 1 ? isAbstention(answers[0].rag, RULE) : undefined;
    return { question, document, task: TASKS[task], scores: { rag: score('rag'), lc: score('lc') }, abstains };
  });
  return { 'train.jsonl': toJsonLines([...documents, ...questions]) };
}

/** A data set for each answering model, and one with the mean score of them all. */
export const LARA_CONVERTERS = Object.fromEntries([
  ['lara-mean', (source: string) => convertLara(source, ANSWERERS)],
  ...ANSWERERS.map(
    (answerer) => [`lara-full-${answerer}`, (source: string) => convertLara(source, [answerer])] as const,
  ),
]);
