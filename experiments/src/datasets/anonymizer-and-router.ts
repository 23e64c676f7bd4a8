import { join } from 'node:path';
import { toJsonLines } from '../../../datasets/formats/json.js';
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
