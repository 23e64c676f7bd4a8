import { join } from 'node:path';
import { toJsonLines } from '../../datasets/formats/json.js';
import { parseTexts } from '../../datasets/text-records.js';
import { REWARD_HEAD } from '../../models/language/decoder.js';
import { buildLanguageModel } from '../../models/language/model.js';
import { languageSchemas } from '../../models/language/options.js';
import { range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { encodeSafetensors } from '../../shared/tensor/safetensors.js';
import { serveInMemory } from './federation.js';
import { scratch } from './files.js';
import { finish } from './methods.js';

// A task so easy that an untrained model is often rewarded: any answer that has an "x" in it is right.

/** Each prompt begins with `mark`, by which a test can tell whose it is. */
export const riddles = (mark, count = 6) =>
  range(count).map((i) => ({
    prompt: `${mark}${i.toString(2).replaceAll('0', 'x').replaceAll('1', 'y')}?`,
    answer: 'xy',
    reference: '.*x.*',
  }));

const toPreference = ({ prompt, answer }) => ({ prompt, chosen: answer, rejected: 'yy' });

export function riddlesOf(mark, toRecord = (riddle) => riddle) {
  const train = parseTexts({ name: 'riddles.jsonl', text: toJsonLines(riddles(mark).map(toRecord)) });
  return { train, test: train };
}

export const tinyModel = { name: 'gpt', layers: 1, width: 8, heads: 2, context: 24, tokenizer: { alphabet: 'xy?' } };

/** Untrained, and with a head that tells answers apart all the same. */
export const rewardModel = await (async () => {
  const options = { ...tinyModel, width: 12, reward: true };
  const random = new SeededRandom('reward');
  const weights = await buildLanguageModel(languageSchemas[0].parse(options)).start(random);
  weights[REWARD_HEAD].data.set(range(12).map(() => random.normal()));
  return { ...options, from: join(scratch({ 'model.safetensors': encodeSafetensors(weights) }), 'model.safetensors') };
})();

export const riddleTraining = { batchSize: 16, optimizer: { name: 'sgd', lr: 0.05 } };

export const riddleJob = (method, count) => ({
  rounds: 2,
  method,
  model: tinyModel,
  clients: { count, quorum: count },
  public: join(scratch({ 'public.jsonl': toJsonLines(riddles('?')) }), 'public.jsonl'),
  verifier: 'pattern',
  server: { model: { ...tinyModel, width: 16 } },
  models: { teacher: { ...tinyModel, width: 16 }, auxiliary: { ...tinyModel, width: 12 }, reward: rewardModel },
  sampling: { maxTokens: 5 },
  train: riddleTraining,
});

/** Runs a method on a tiny language model through the real protocol. */
export async function runOnRiddles(method, { count = 2, backend = 'cpu', filter, ...job } = {}) {
  const isDpo = (method.name ?? method) === 'dpo';
  const server = await serveInMemory(
    { ...riddleJob(method, count), ...(isDpo && { public: undefined }), ...job },
    { backend },
  );
  const dataOf = (i) => riddlesOf(['x', 'y', 'xx'][i], isDpo ? toPreference : undefined);
  const clients = [...'abc'].slice(0, count).map((id, i) => [id, { data: dataOf(i), filter }]);
  return finish(server, Object.fromEntries(clients));
}
