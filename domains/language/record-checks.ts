// What a model makes of a site's records, found out before the site joins.
import type { TextExamples, TextRecord, TextRows } from '../../datasets/text-records.js';
import { hasTrainedTurn } from '../../datasets/texts/record-forms.js';
import { countRecords } from '../../datasets/texts/record-warnings.js';
import type { LanguageModel } from '../../models/language/model.js';
import { listTemplateWarnings } from './chat-formatting.js';
import { requirePreferences, tokenizeRewardPairs } from './preference-tokenization.js';
import { checkRecords, isRewardModel } from './tokenization.js';
import { tokenizeTurn } from './turn-tokenization.js';

/** Throws unless every record has what supervised training of this model needs. */
export function checkSupervisedRecords(data: TextExamples, model: LanguageModel): void {
  if (isRewardModel(model)) {
    requirePreferences(data, 'a reward model');
    tokenizeRewardPairs(model, data.records);
    return;
  }
  checkRecords(model, { ...data, records: data.records.filter((record) => !hasTrainedTurn(record)) }, ['answer']);
  checkRecords(model, data, []);
}

/** More than a chat template adds to a record, in tokens. */
const TEMPLATE_ALLOWANCE = 128;

function hasCutAnswer(model: LanguageModel, record: TextRecord): boolean {
  const { context } = model.decoder.architecture;
  if (record.prompt === undefined || record.answer === undefined) return false;
  // Tokenizing is slow, and a token has at least one byte.
  if (TEMPLATE_ALLOWANCE + new TextEncoder().encode(JSON.stringify(record)).length < context) return false;
  try {
    const { prompt, answer } = tokenizeTurn(model, record);
    return prompt.length < context && prompt.length + answer.length > context;
  } catch {
    // The method's `checkData` reports a record that the model cannot take.
    return false;
  }
}

/** What the model would leave out of these records. */
export function listRecordWarnings({ records }: Pick<TextRows, 'records'>, model: LanguageModel): string[] {
  const warnings = listTemplateWarnings(model, records);
  const cut = isRewardModel(model) ? [] : records.filter((record) => hasCutAnswer(model, record));
  if (cut.length > 0)
    warnings.push(
      `${model.name} has a context of ${model.decoder.architecture.context} tokens, which cuts the answer in ${countRecords(cut)}.`,
    );
  return warnings;
}
