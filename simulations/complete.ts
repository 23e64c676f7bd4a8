import { existsSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { TextRecord } from '../datasets/texts.js';
import type { Engine } from '../kernels/engine.js';
import { respond } from '../methods/common/texts.js';
import { LoadedModel } from '../models/language/loaded.js';
import { buildLanguageModel } from '../models/language/model.js';
import { HUB_NAME } from '../models/language/node/hub.js';
import { importCheckpoint } from '../models/language/node/import.js';
import { FILES } from '../models/language/saving.js';
import type { Transfer } from '../shared/assets.js';
import { inputError } from '../shared/errors.js';
import { readHeader } from '../shared/node/tensor-files.js';
import { SeededRandom } from '../shared/random.js';

export interface Completion {
  readonly text: string;
  /** Whether it ended by itself, before `maxTokens` or the end of the context. */
  readonly finished: boolean;
}

export interface CompleteOptions {
  readonly maxTokens: number;
  readonly temperature: number;
  readonly seed: number;
  onTransfer?(event: Transfer): void;
}

const folderOf = (path: string) => (existsSync(path) && statSync(path).isFile() ? dirname(path) : path);

/** Whether this is a language model's folder, a file in one, or a name on the Hugging Face Hub. */
export async function namesLanguageModel(path: string): Promise<boolean> {
  if (!existsSync(path)) return path.includes('/') && HUB_NAME.test(path) && !existsSync(dirname(path));
  const folder = folderOf(path);
  if (![FILES.config, FILES.adapterConfig].some((file) => existsSync(join(folder, file)))) return false;
  // A classifier may lie beside some other program's config.json.
  return folder === path || !(await readHeader(path)).metadata.data;
}

/** A model that was trained without its chat template is prompted without it. */
async function usesChat(from: string): Promise<boolean> {
  const weights = [FILES.adapterWeights, FILES.weights].map((file) => join(folderOf(from), file)).find(existsSync);
  const written = weights && (await readHeader(weights)).metadata.model;
  return !written || JSON.parse(written).chat !== false;
}

/** One response to each record's prompt. */
export async function complete(
  engine: Engine,
  from: string,
  records: readonly TextRecord[],
  { seed, onTransfer, ...sampling }: CompleteOptions,
): Promise<Completion[]> {
  for (const { where, prompt } of records) if (prompt === undefined) throw inputError(`${where}: it has no prompt.`);
  const options = { name: 'pretrained', chat: await usesChat(from) } as const;
  // A model that has no adapter gets a new one, which changes nothing and lets its weights be mapped.
  const model = buildLanguageModel(options, await importCheckpoint(options, from, onTransfer));
  const random = new SeededRandom(seed);
  const drawn = await engine.scope(async (compute) => {
    const loaded = await LoadedModel.load(compute, model, await model.start(random.fork('adapter')));
    return respond(loaded, records, { ...sampling, count: 1, random });
  });
  return drawn.map(({ rollouts: [{ text, finished }] }) => ({ text, finished }));
}
