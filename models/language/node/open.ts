import { existsSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { TransferEvent } from '../../../shared/assets.js';
import { readSafetensorsHeader } from '../../../shared/node/safetensors-header.js';
import { buildLanguageModel } from '../model.js';
import { CHECKPOINT_FILES } from '../saving.js';
import { importCheckpoint } from './import.js';

export const resolveModelFolder = (path: string) =>
  existsSync(path) && statSync(path).isFile() ? dirname(path) : path;

/** A model that was trained without its chat template is prompted without it. */
async function usesChat(from: string): Promise<boolean> {
  const weights = [CHECKPOINT_FILES.adapterWeights, CHECKPOINT_FILES.weights]
    .map((file) => join(resolveModelFolder(from), file))
    .find(existsSync);
  const savedOptions = weights && (await readSafetensorsHeader(weights)).metadata.model;
  return !savedOptions || JSON.parse(savedOptions).chat !== false;
}

/**
 * Opens a model for inference. One without an adapter gets a new one, which changes no output and lets the weights stay
 * memory-mapped.
 */
export async function openLanguageModel(from: string, onTransfer?: (event: TransferEvent) => void) {
  const options = { name: 'pretrained', chat: await usesChat(from) } as const;
  return buildLanguageModel(options, await importCheckpoint(options, from, onTransfer));
}
