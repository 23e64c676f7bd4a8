import type { TextRecord, TextRows } from '../../datasets/text-records.js';
import { estimateMemory, requireMemory } from '../../models/language/memory-plan.js';
import type { LanguageModel } from '../../models/language/model.js';
import type { Sequence } from '../../models/language/packing.js';
import type { MemoryNeed } from '../adapter.js';
import { isRewardModel, tokenizePairs, tokenizeRecord } from './tokenization.js';

/** Tokenizing is slow, so only this many records are, those with the most characters. A pass checks its own size again. */
const RECORDS_TO_TOKENIZE = 8;

function findLongestRecords(records: readonly TextRecord[]): TextRecord[] {
  return records
    .map((record) => ({ record, characters: JSON.stringify([record.prompt, record.answer, record.rejected]).length }))
    .sort((a, b) => b.characters - a.characters)
    .slice(0, RECORDS_TO_TOKENIZE)
    .map(({ record }) => record);
}

/** Whether a record must suit the model is for the method's `checkData` to say, and not for an estimate. */
function tokenizeIfPossible(model: LanguageModel, record: TextRecord): Sequence[] {
  try {
    return isRewardModel(model) ? tokenizePairs(model, [record]) : tokenizeRecord(model, record);
  } catch {
    return [];
  }
}

/** The least memory in which a model can take the longest of these records. It needs the tokenizer, and no weights. */
export function estimateLanguageMemory(model: LanguageModel, { records }: TextRows, trains: boolean): MemoryNeed {
  const sequences = findLongestRecords(records).flatMap((record) => tokenizeIfPossible(model, record));
  // An answer's last token is no input.
  const tokens = Math.max(1, ...sequences.map(({ prompt, answer }) => prompt.length + answer.length - 1));
  const work = { models: [{ model, trains }], readsLogits: false };
  return {
    bytes: estimateMemory(work, 'recompute', { rows: 1, time: tokens, scored: tokens }),
    check: (memoryBytes) => requireMemory(model, { tokens, trains }, memoryBytes),
  };
}
