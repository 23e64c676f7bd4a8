import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { jsonLines } from '../../datasets/formats/json.js';
import { wholeText } from '../../datasets/formats/text.js';
import { openFile } from '../../datasets/node/files.js';
import { entriesOf, jsonOf } from '../../datasets/ranking/lines.js';
import { abstains, scoreAnswer } from '../../methods/pre-route/answering.js';
import { SeededRandom } from '../../shared/random.js';

type Files = Record<string, string>;
type Person = Record<string, string | number>;

const valuesIn = async <T>(...path: string[]) =>
  (await jsonOf(await openFile(join(...path)))).map(({ value }) => value as T);

/** By a hash of the owner, so that all of one's records go together. */
const splitOf = (owner: string, share: number) =>
  new SeededRandom('split', owner).uniform() < share ? 'test' : 'train';

function postsOf(author: string, person: Person, texts: readonly string[]) {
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
  return texts.map((post) => ({ author, post, profile, split: splitOf(author, 0.4) }));
}

export async function synthPai(source: string): Promise<Files> {
  const folder = join(source, 'synthpai');
  const people = (await entriesOf(await openFile(join(folder, 'user_bot_gen_online_profiles_300.json')))).map(
    ({ value }) => value as Person,
  );
  const authors = await valuesIn<{ username: string; comments: { text: string }[] }>(
    folder,
    'comments_eval_revised.jsonl.gz',
  );
  const posts = authors.flatMap(({ username, comments }) =>
    postsOf(
      username,
      people.find((person) => person.username === username) as Person,
      comments.map(({ text }) => text),
    ),
  );
  return { 'train.jsonl': jsonLines(posts) };
}

export async function syntheticReddit(source: string): Promise<Files> {
  const rows = await valuesIn<{ personality: Person; response: string }>(
    source,
    'synthetic-reddit-attributes',
    'synthetic_dataset.jsonl.gz',
  );
  const authors = [...new Set(rows.map(({ personality }) => JSON.stringify(personality)))];
  return {
    'train.jsonl': jsonLines(
      rows.flatMap(({ personality, response }) =>
        postsOf(`author-${authors.indexOf(JSON.stringify(personality))}`, personality, [response]),
      ),
    ),
  };
}

interface Stored {
  readonly file: string;
  readonly question: string;
  /** False where the model gave none. */
  readonly prediction: string | false;
  readonly ground_truth: string;
}

/** LaRA's questions, with one model's stored answers on both routes scored by Pre-Route's own rule. */
export async function lara(source: string, answerer: string): Promise<Files> {
  const folder = join(source, 'lara');
  const documents = new Map<string, object>();
  const questions: object[] = [];
  for (const name of (await readdir(join(folder, 'query'))).sort()) {
    const [length, type, task] = name.replace(/\..*/, '').split('_');
    const answersBy = (route: string) =>
      valuesIn<Stored>(folder, 'prediction', answerer, `${route}_preds_${answerer}_${name}`);
    const retrieved = await answersBy('rag');
    const files = await readdir(join(folder, length, type));
    for (const { file, question, prediction, ground_truth: truth } of await answersBy('full')) {
      const id = `${length}/${file}`;
      const other = retrieved.find((each) => each.file === file && each.question === question);
      if (!other?.prediction || !prediction) continue;
      const path = join(folder, length, type, files.includes(file) ? file : `${file}.gz`);
      if (!documents.has(id))
        documents.set(id, { id, type, title: file.replace(/\.\w+$/, ''), text: await wholeText(await openFile(path)) });
      const [rag, lc] = [other.prediction, prediction].map((answer) => scoreAnswer(answer, truth, question));
      questions.push({
        question,
        document: id,
        task,
        scores: { rag, lc },
        abstains: abstains(other.prediction),
        split: splitOf(id, 0.35),
      });
    }
  }
  return { 'train.jsonl': jsonLines([...documents.values(), ...questions]) };
}
