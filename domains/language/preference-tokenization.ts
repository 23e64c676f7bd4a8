// Preferences are pairs of a chosen and a rejected answer, from which DPO and reward models learn.
import type { TextExamples, TextRecord } from '../../datasets/text-records.js';
import type { TextContent } from '../../datasets/texts/record-forms.js';
import type { LanguageModel } from '../../models/language/model.js';
import { commonPrefixLength, type Sequence } from '../../models/language/packing.js';
import { toRewardSequence } from '../../models/language/reward-model.js';
import { Tokenizer } from '../../models/language/tokenizer.js';
import { inputError } from '../../shared/errors.js';
import { memoize } from '../../shared/memoize.js';
import { fitToContext, withRecordContext } from './tokenization.js';
import { tokenizeTurn } from './turn-tokenization.js';

/** The chosen answer, and then the rejected one. */
export const preferenceAnswers = ({ answer = '', rejected = '' }: TextRecord) => [answer, rejected];

const toPreferenceTurns = ({ prompt, answer, answerDetails, rejected, rejectedDetails }: TextContent) => [
  { prompt, answer, answerDetails },
  { prompt, answer: rejected, answerDetails: rejectedDetails },
];

/** Two texts with no prompt may each begin with it, as in TRL's implicit form. It is the words that they share. */
function extractSharedPrompt(record: TextRecord): TextRecord {
  const [chosen, rejected] = preferenceAnswers(record);
  const prompt = chosen.slice(0, commonPrefixLength(chosen, rejected)).replace(/ ?\S*$/, '');
  return { ...record, prompt, answer: chosen.slice(prompt.length), rejected: rejected.slice(prompt.length) };
}

const dropChatTemplate = memoize(({ files, end }: Tokenizer) => new Tokenizer(files, { stops: [end] }));

/**
 * The chosen answer and then the rejected one, after the same tokens of their prompt. Two texts with no prompt are no
 * chat, so they do not go through the template.
 */
export function tokenizePreference(model: LanguageModel, record: TextRecord): Sequence[] {
  return withRecordContext(record, model, () => {
    const tokenizer = record.prompt ? model.tokenizer : dropChatTemplate(model.tokenizer);
    const turns = toPreferenceTurns(record.prompt ? record : extractSharedPrompt(record));
    const sequences = turns.map((turn) => tokenizeTurn({ ...model, tokenizer }, turn));
    const cut = Math.min(...sequences.map(({ prompt }) => prompt.length));
    return sequences.map(({ prompt, answer }) =>
      fitToContext(model, { prompt: prompt.slice(0, cut), answer: [...prompt.slice(cut), ...answer] }),
    );
  });
}

function tokenizeRewardTurn(model: LanguageModel, record: TextRecord, turn: TextContent): Sequence {
  const { prompt, answer } = withRecordContext(record, model, () => tokenizeTurn(model, turn));
  return toRewardSequence(model, prompt, answer.slice(0, -1));
}

/** A response to a record's prompt, in a reward model's tokens. */
export const tokenizeForReward = (model: LanguageModel, record: TextRecord, response: string): Sequence =>
  tokenizeRewardTurn(model, record, { prompt: record.prompt, answer: response });

export const tokenizeRewardPairs = (model: LanguageModel, records: readonly TextRecord[]) =>
  records.flatMap((record) => toPreferenceTurns(record).map((turn) => tokenizeRewardTurn(model, record, turn)));

/** Throws for the first record that is no preference, or that `tokenizePreference` cannot take. */
export function checkPreferenceRecords(data: TextExamples, model: LanguageModel): void {
  requirePreferences(data, 'this method');
  for (const record of data.records) tokenizePreference(model, record);
}

export function requirePreferences({ records }: TextExamples, learner: string): void {
  for (const { where, rejected } of records)
    if (rejected === undefined) throw inputError(`${where}: ${learner} needs "chosen" and "rejected" answers.`);
}
