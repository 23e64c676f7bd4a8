import { join } from 'node:path';
import { toJsonLines } from '../../../datasets/formats/json.js';
import { openFile } from '../../../datasets/node/files.js';
import { readJsonEntries, readJsonValues } from '../../../datasets/ranking/file-reading.js';
import { SeededRandom } from '../../../shared/random/seeded.js';
import type { DatasetFiles } from './files.js';

type Person = Record<string, string | number>;

const TEST_FRACTION = 0.4;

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
  const split = new SeededRandom('split', author).uniform() < TEST_FRACTION ? 'test' : 'train';
  return texts.map((post) => ({ author, post, profile, split }));
}

export async function convertSynthPai(source: string): Promise<DatasetFiles> {
  const folder = join(source, 'synthpai');
  const people = (await readJsonEntries(await openFile(join(folder, 'user_bot_gen_online_profiles_300.json')))).map(
    ({ value }) => value as Person,
  );
  const authors = (await readJsonValues(await openFile(join(folder, 'comments_eval_revised.jsonl.gz')))).map(
    ({ value }) => value as { username: string; comments: { text: string }[] },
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
