import type { TextRecord, TextRows } from '../../datasets/text-records.js';
import { estimateMemory, requireMemory } from '../../models/language/memory-plan.js';
import type { LanguageModel } from '../../models/language/model.js';
import type { Sequence } from '../../models/language/packing.js';
import type { MemoryNeed } from '../adapter.js';
import { tokenizePreference, tokenizeRewardPairs } from './preference-tokenization.js';
import { isRewardModel, tokenizeRecord } from './tokenization.js';

/** Tokenizing is slow, so only this many records are, those with the most characters. A pass checks its own size again. */
const RECORDS_TO_TOKENIZE = 8;

function findLongestRecords(records: readonly TextRecord[]): TextRecord[] {
  return records
    .map((record) => ({ record, characters: JSON.stringify({ ...record, reference: undefined }).length }))
    .sort((a, b) => b.characters - a.characters)
    .slice(0, RECORDS_TO_TOKENIZE)
    .map(({ record }) => record);
}

/** Whether a record must suit the model is for the method's `checkData` to say, and not for an estimate. */
function tokenizeIfPossible(model: LanguageModel, record: TextRecord): Sequence[] {
  try {
    if (isRewardModel(model)) return tokenizeRewardPairs(model, [record]);
    return [...tokenizeRecord(model, record), ...(record.rejected ? tokenizePreference(model, record) : [])];
  } catch {
    return [];
  }
}

/** The least memory in which a model can take the longest of these records. It needs the tokenizer, and no weights. */
export function estimateLanguageMemory(model: LanguageModel, { records }: TextRows, trains: boolean): MemoryNeed {
  const lengths = findLongestRecords(records).flatMap((record) =>
    // An answer's last token is no input.
    tokenizeIfPossible(model, record).map(({ prompt, answer }) => ({
      tokens: prompt.length + answer.length - 1,
      where: record.where,
    })),
  );
  const { tokens = 1, where } = lengths.sort((a, b) => b.tokens - a.tokens).at(0) ?? {};
  const work = { models: [{ model, trains }], readsLogits: false };
  return {
    bytes: estimateMemory(work, 'recompute', { rows: 1, time: tokens, scored: tokens }),
    check: (memoryBytes) => requireMemory(model, { tokens, trains, where }, memoryBytes),
  };
}
