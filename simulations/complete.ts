import { existsSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { TextRecord } from '../datasets/texts.js';
import type { Engine } from '../kernels/engine.js';
import { answer, type Completion, type Decoding } from '../methods/prediction.js';
import { buildLanguageModel } from '../models/language/model.js';
import { HUB_NAME } from '../models/language/node/hub.js';
import { importCheckpoint } from '../models/language/node/import.js';
import { FILES } from '../models/language/saving.js';
import type { Transfer } from '../shared/assets.js';
import { readHeader } from '../shared/node/tensor-files.js';

export interface CompleteOptions extends Decoding {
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

/** A model that has no adapter gets a new one, which changes nothing and lets its weights be mapped. */
export async function openLanguageModel(from: string, onTransfer?: CompleteOptions['onTransfer']) {
  const options = { name: 'pretrained', chat: await usesChat(from) } as const;
  return buildLanguageModel(options, await importCheckpoint(options, from, onTransfer));
}

/** One response to each record's prompt. */
export async function complete(
  engine: Engine,
  from: string,
  records: readonly TextRecord[],
  { onTransfer, ...decoding }: CompleteOptions,
): Promise<Completion[]> {
  return answer(engine, { model: await openLanguageModel(from, onTransfer) }, records, decoding);
}
