import { existsSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Transfer } from '../../../shared/assets.js';
import { readHeader } from '../../../shared/node/tensor-files.js';
import { buildLanguageModel } from '../model.js';
import { FILES } from '../saving.js';
import { importCheckpoint } from './import.js';

export const folderOf = (path: string) => (existsSync(path) && statSync(path).isFile() ? dirname(path) : path);

/** A model that was trained without its chat template is prompted without it. */
async function usesChat(from: string): Promise<boolean> {
  const weights = [FILES.adapterWeights, FILES.weights].map((file) => join(folderOf(from), file)).find(existsSync);
  const written = weights && (await readHeader(weights)).metadata.model;
  return !written || JSON.parse(written).chat !== false;
}

/** A model that has no adapter gets a new one, which changes nothing and lets its weights be mapped. */
export async function openLanguageModel(from: string, onTransfer?: (event: Transfer) => void) {
  const options = { name: 'pretrained', chat: await usesChat(from) } as const;
  return buildLanguageModel(options, await importCheckpoint(options, from, onTransfer));
}
