import { existsSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { TransferEvent } from '../../../shared/assets.js';
import { readSafetensorsHeader } from '../../../shared/node/safetensors-header.js';
import type { QuantizedType } from '../../../shared/tensor/compact.js';
import { buildLanguageModel } from '../model.js';
import { quantizeSchema } from '../options.js';
import { CHECKPOINT_FILES } from '../saving.js';
import { importCheckpoint } from './import.js';

export const resolveModelFolder = (path: string) =>
  existsSync(path) && statSync(path).isFile() ? dirname(path) : path;

/** A model is run as it was trained: with or without its chat template, and over weights of the same size. */
export async function readTrainedOptions(from: string): Promise<{ chat: boolean; quantize?: QuantizedType }> {
  const weights = [CHECKPOINT_FILES.adapterWeights, CHECKPOINT_FILES.weights]
    .map((file) => join(resolveModelFolder(from), file))
    .find(existsSync);
  const savedOptions = weights && (await readSafetensorsHeader(weights)).metadata.model;
  const { chat, quantize } = JSON.parse(savedOptions || '{}');
  return { chat: chat !== false, quantize: quantizeSchema.optional().parse(quantize) };
}

/**
 * Opens a model for inference. One without an adapter gets a new one, which changes no output and lets the weights stay
 * memory-mapped.
 */
export async function openLanguageModel(from: string, onTransfer?: (event: TransferEvent) => void) {
  const options = { name: 'pretrained', ...(await readTrainedOptions(from)) } as const;
  return buildLanguageModel(options, await importCheckpoint(options, from, onTransfer));
}
