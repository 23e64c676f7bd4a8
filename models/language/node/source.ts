// Reads the small files of a language model's checkpoint.
import { readInputText } from '../../../datasets/node/files.js';
import { pickBy } from '../../../shared/objects.js';
import { parseSettings } from '../../../shared/settings.js';
import { type CheckpointSource, readJson, readOptionalJson, requireFile } from '../../hub/node/source.js';
import { stopsSchema } from '../architecture.js';
import { CHECKPOINT_FILES } from '../saving.js';
import { listSpecialTokens } from '../special-tokens.js';
import type { TokenizerFiles } from '../tokenizer.js';

export async function readTokenizerFiles(source: CheckpointSource): Promise<TokenizerFiles> {
  const template = await source.locate(CHECKPOINT_FILES.chatTemplate);
  return {
    tokenizer: await readJson(await requireFile(source, CHECKPOINT_FILES.tokenizer)),
    settings: {
      ...(await readOptionalJson(source, CHECKPOINT_FILES.tokenizerSettings)),
      ...(template && { chat_template: await readInputText(template) }),
    },
  };
}

/** What special_tokens_map.json adds to a tokenizer's settings. transformers reads it only beside the older kind of those. */
export async function readExtraSpecialTokens(source: CheckpointSource, { settings }: TokenizerFiles) {
  if (settings.added_tokens_decoder) return undefined;
  const known = listSpecialTokens(settings);
  const mapped = listSpecialTokens(await readOptionalJson(source, CHECKPOINT_FILES.specialTokens));
  const extra = pickBy(mapped, (text, name) => text !== known[name]);
  return Object.keys(extra).length > 0 ? extra : undefined;
}

/** The end tokens that generation_config.json names. */
export async function readGenerationStops(source: CheckpointSource): Promise<number[]> {
  const { eos_token_id: ids } = await readOptionalJson(source, CHECKPOINT_FILES.generationConfig);
  return parseSettings(stopsSchema, ids, [
    `In the ${CHECKPOINT_FILES.generationConfig} of ${source.origin}, eos_token_id`,
  ]);
}
