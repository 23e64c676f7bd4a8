import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { isAbstention, scoreAnswer } from '../../../applications/rag-router/answer-scoring.js';
import { toJsonLines } from '../../../datasets/formats/json.js';
import { readAllText } from '../../../datasets/formats/text-stream.js';
import { openFile } from '../../../datasets/node/files.js';
import { readJsonEntries, readJsonValues } from '../../../datasets/ranking/file-reading.js';
import { SeededRandom } from '../../../shared/random/seeded.js';
import type { DatasetFiles } from './files.js';

type Person = Record<string, string | number>;

const readValues = async <T>(...path: string[]) =>
  (await readJsonValues(await openFile(join(...path)))).map(({ value }) => value as T);

/** Splits by a hash of the owner, so that all of an owner's records are in the same split. */
const assignSplit = (owner: string, testFraction: number) =>
  new SeededRandom('split', owner).uniform() < testFraction ? 'test' : 'train';

function buildPosts(author: string, person: Person, texts: readonly string[]) {
  const profile = {
    age: String(person.age),
    education: person.education,
    sex: person.sex,
    occupation: person.occupation,
    relationship: person.relationship_status,
    location: person.city_country,
    birthplace: person.birth_city_country,
    income: `${person.income_level} income`,
  };
  return texts.map((post) => ({ author, post, profile, split: assignSplit(author, 0.4) }));
}

export async function convertSynthPai(source: string): Promise<DatasetFiles> {
  const folder = join(source, 'synthpai');
  const people = (await readJsonEntries(await openFile(join(folder, 'user_bot_gen_online_profiles_300.json')))).map(
    ({ value }) => value as Person,
  );
  const authors = await readValues<{ username: string; comments: { text: string }[] }>(
    folder,
    'comments_eval_revised.jsonl.gz',
  );
  const posts = authors.flatMap(({ username, comments }) =>
    buildPosts(
      username,
      people.find((person) => person.username === username) as Person,
      comments.map(({ text }) => text),
    ),
  );
  return { 'train.jsonl': toJsonLines(posts) };
}

export async function convertSyntheticReddit(source: string): Promise<DatasetFiles> {
  const rows = await readValues<{ personality: Person; response: string }>(
    source,
    'synthetic-reddit-attributes',
    'synthetic_dataset.jsonl.gz',
  );
  const authors = [...new Set(rows.map(({ personality }) => JSON.stringify(personality)))];
  return {
    'train.jsonl': toJsonLines(
      rows.flatMap(({ personality, response }) =>
        buildPosts(`author-${authors.indexOf(JSON.stringify(personality))}`, personality, [response]),
      ),
    ),
  };
}

interface LaraPrediction {
  readonly file: string;
  readonly question: string;
  /** False where the model gave none. */
  readonly prediction: string | false;
  readonly ground_truth: string;
}

/** LaRA's questions, with one model's stored answers on both routes scored by Pre-Route's own rule. */
export async function convertLara(source: string, answerer: string): Promise<DatasetFiles> {
  const folder = join(source, 'lara');
  const documents = new Map<string, object>();
  const questions: object[] = [];
  for (const name of (await readdir(join(folder, 'query'))).sort()) {
    const [length, type, task] = name.replace(/\..*/, '').split('_');
    const readPredictions = (route: string) =>
      readValues<LaraPrediction>(folder, 'prediction', answerer, `${route}_preds_${answerer}_${name}`);
    const ragPredictions = await readPredictions('rag');
    const files = await readdir(join(folder, length, type));
    for (const { file, question, prediction, ground_truth: truth } of await readPredictions('full')) {
      const id = `${length}/${file}`;
      const ragPrediction = ragPredictions.find((each) => each.file === file && each.question === question);
      if (!ragPrediction?.prediction || !prediction) continue;
      const path = join(folder, length, type, files.includes(file) ? file : `${file}.gz`);
      if (!documents.has(id))
        documents.set(id, {
          id,
          type,
          title: file.replace(/\.\w+$/, ''),
          text: await readAllText(await openFile(path)),
        });
      const [rag, lc] = [ragPrediction.prediction, prediction].map((answer) => scoreAnswer(answer, truth, question));
      questions.push({
        question,
        document: id,
        task,
        scores: { rag, lc },
        abstains: isAbstention(ragPrediction.prediction),
        split: assignSplit(id, 0.35),
      });
    }
  }
  return { 'train.jsonl': toJsonLines([...documents.values(), ...questions]) };
}
