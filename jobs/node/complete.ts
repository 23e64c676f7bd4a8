import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { TextRecord } from '../../datasets/text-records.js';
import type { Engine } from '../../kernels/engine.js';
import { HUB_NAME } from '../../models/language/node/hub.js';
import { openLanguageModel, resolveModelFolder } from '../../models/language/node/open.js';
import { CHECKPOINT_FILES } from '../../models/language/saving.js';
import type { TransferEvent } from '../../shared/assets.js';
import { readSafetensorsHeader } from '../../shared/node/safetensors-header.js';
import { completePrompts as answer, type Completion, type CompletionOptions } from '../prediction.js';

export interface CompleteOptions extends CompletionOptions {
  onTransfer?(event: TransferEvent): void;
}

/** Whether this is a language model's folder, a file in one, or a name on the Hugging Face Hub. */
export async function isLanguageModelPath(path: string): Promise<boolean> {
  if (!existsSync(path)) return path.includes('/') && HUB_NAME.test(path) && !existsSync(dirname(path));
  const folder = resolveModelFolder(path);
  if (![CHECKPOINT_FILES.config, CHECKPOINT_FILES.adapterConfig].some((file) => existsSync(join(folder, file))))
    return false;
  // A classifier may lie beside some other program's config.json.
  return folder === path || !(await readSafetensorsHeader(path)).metadata.data;
}

/** One response to each record's prompt. */
export async function completePrompts(
  engine: Engine,
  from: string,
  records: readonly TextRecord[],
  { onTransfer, ...decoding }: CompleteOptions,
): Promise<Completion[]> {
  return answer(engine, { model: await openLanguageModel(from, onTransfer) }, records, decoding);
}
