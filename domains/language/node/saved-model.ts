import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { inMemoryFile } from '../../../datasets/data-file.js';
import { openFile } from '../../../datasets/node/files.js';
import { readTexts } from '../../../datasets/text-records.js';
import type { Engine } from '../../../kernels/engine.js';
import { HUB_NAME } from '../../../models/hub/node/hub.js';
import { openLanguageModel, resolveModelFolder } from '../../../models/language/node/open.js';
import { CHECKPOINT_FILES } from '../../../models/language/saving.js';
import { escapeCsvCell } from '../../../shared/csv-cell.js';
import { readSafetensorsHeader } from '../../../shared/node/safetensors-header.js';
import type { PredictRequest, PredictResult } from '../../node/adapter.js';
import { completePrompts } from '../completion.js';

/** Whether this is a language model's folder, a file in one, or a name on the Hugging Face Hub. */
export async function isLanguageModelPath(path: string): Promise<boolean> {
  if (!existsSync(path)) return path.includes('/') && HUB_NAME.test(path) && !existsSync(dirname(path));
  const folder = resolveModelFolder(path);
  if (![CHECKPOINT_FILES.config, CHECKPOINT_FILES.adapterConfig].some((file) => existsSync(join(folder, file))))
    return false;
  // A classifier may lie beside some other program's config.json.
  return folder === path || !(await readSafetensorsHeader(path)).metadata.data;
}

/** Answers one prompt, or each prompt of a file. */
export async function answerPrompts(
  engine: Engine,
  modelPath: string,
  request: PredictRequest,
): Promise<PredictResult> {
  const { data, prompt } = request;
  const file = typeof data === 'string' ? await openFile(data) : data && inMemoryFile(data);
  const records = file ? (await readTexts(file, { promptsOnly: true })).records : [{ where: '--prompt', prompt }];
  const model = await openLanguageModel(modelPath, request.onTransfer);
  const predictions = await completePrompts(engine, { model }, records, request);
  if (data === undefined) return { predictions, text: predictions[0].text };
  const lines = predictions.map(({ text, finished }) => `${escapeCsvCell(text)},${finished}`);
  return { predictions, text: ['text,finished', ...lines].join('\n') };
}
