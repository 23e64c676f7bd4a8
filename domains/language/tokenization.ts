import type { TextExamples, TextRecord } from '../../datasets/text-records.js';
import { isTrainedTurn, type TextContent, toAnsweredPrompt, toMessages } from '../../datasets/texts/record-forms.js';
import type { LanguageModel } from '../../models/language/model.js';
import type { Sequence } from '../../models/language/packing.js';
import { toRewardSequence } from '../../models/language/reward-model.js';
import { getErrorMessage, inputError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import { fitChatToTemplate } from './chat-formatting.js';
import { countSharedStart, tokenizeTurn } from './turn-tokenization.js';

/** Running text is cut into windows of this many tokens, or of the context if that is less. */
const WINDOW_TOKENS = 512;

/** An upper bound on a token's text, far above that of any real tokenizer. */
export const MAX_CHARACTERS_PER_TOKEN = 1024;

/** Says which record and which model it was, if `work` throws. */
function withRecordContext<T>(record: TextRecord, model: LanguageModel, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw inputError(`${record.where}: ${model.name} cannot take this record: ${getErrorMessage(error)}.`);
  }
}

function checkPromptFits({ decoder }: LanguageModel, prompt: readonly number[]): void {
  const { context } = decoder.architecture;
  if (prompt.length >= context)
    throw new Error(
      `its prompt has ${prompt.length} tokens, and the context holds ${context} with the answer. Shorten it`,
    );
}

/** A record's prompt in a model's tokens, with room left for at least one more. */
export function tokenizePrompt(model: LanguageModel, record: TextRecord): number[] {
  return withRecordContext(record, model, () => {
    const { tokenizer } = model;
    const { prompt = '' } = record;
    const tokens = tokenizer.prompt(typeof prompt === 'string' ? prompt : fitChatToTemplate(tokenizer, prompt));
    checkPromptFits(model, tokens);
    return tokens;
  });
}

/** An answer is cut at the context's end. */
function fitToContext(model: LanguageModel, { prompt, answer }: Sequence): Sequence {
  checkPromptFits(model, prompt);
  return { prompt, answer: answer.slice(0, model.decoder.architecture.context - prompt.length) };
}

function tokenizeRunningText({ tokenizer, decoder }: LanguageModel, text: string): Sequence[] {
  const tokens = [tokenizer.start, ...tokenizer.encode(text), tokenizer.end];
  const windowSize = Math.min(WINDOW_TOKENS, decoder.architecture.context) - 1;
  return range(Math.ceil((tokens.length - 1) / windowSize)).map((i) => ({
    prompt: [tokens[i * windowSize]],
    answer: tokens.slice(i * windowSize + 1, (i + 1) * windowSize + 1),
  }));
}

/** What supervised training makes of a record: each assistant's turn, or each window of running text. */
export function tokenizeRecord(model: LanguageModel, record: TextRecord): Sequence[] {
  return withRecordContext(record, model, () => {
    const { prompt, answer = '' } = record;
    if (prompt === undefined) return tokenizeRunningText(model, answer);
    const messages = toMessages(prompt);
    const earlierTurns = messages.flatMap((message, i) =>
      isTrainedTurn(message, i) ? toAnsweredPrompt(messages, i) : [],
    );
    return [...earlierTurns, record].map((turn) => fitToContext(model, tokenizeTurn(model, turn)));
  });
}

/** Each record's own prompt and answer, without a chat's earlier turns. */
export const tokenizeFinalTurns = (model: LanguageModel, records: readonly TextRecord[]) =>
  records.flatMap((record) => tokenizeRecord(model, record).slice(-1));

/** Another model's text in this one's tokens. Nothing if it cannot spell it, or fit it after the prompt. */
export function retokenize(
  model: LanguageModel,
  prompt: readonly number[],
  { text, finished }: { text: string; finished: boolean },
) {
  const tokens = model.tokenizer.spell(text);
  const answer = tokens && finished ? [...tokens, model.tokenizer.end] : tokens;
  return answer?.length && prompt.length + answer.length <= model.decoder.architecture.context ? answer : undefined;
}

/** Throws for the first record that lacks a field, or that the model cannot take, so that it cannot stop a run halfway. */
export function checkRecords(
  model: LanguageModel,
  { records }: TextExamples,
  requiredFields: readonly (keyof TextRecord)[],
): void {
  const seenCharacters = new Set<string>();
  const templateTokens = tokenizePrompt(model, { where: 'An empty prompt' }).length;
  for (const record of records) {
    const { where, prompt = '', answer = '' } = record;
    const missing = requiredFields.find((field) => record[field] === undefined);
    if (missing)
      throw inputError(
        `${where}: this method needs every record to have ${missing === 'prompt' ? 'a prompt' : 'an answer'}.`,
      );
    // Tokenizing is slow, so a text that has no new character, and that would fit even at a token a byte, is let through.
    const seenCount = seenCharacters.size;
    for (const character of `${prompt}${answer}`) seenCharacters.add(character);
    const surelyFits =
      typeof prompt === 'string' &&
      templateTokens + new TextEncoder().encode(prompt).length + 1 < model.decoder.architecture.context;
    if (!surelyFits || seenCharacters.size > seenCount) tokenizeRecord(model, record);
  }
}

// Preferences: pairs of a chosen and a rejected answer, from which DPO and reward models learn.

/** The chosen answer, and then the rejected one. */
export const preferenceAnswers = ({ answer = '', rejected = '' }: TextRecord) => [answer, rejected];

const toPreferenceTurns = ({ prompt, answer, answerDetails, rejected, rejectedDetails }: TextContent) => [
  { prompt, answer, answerDetails },
  { prompt, answer: rejected, answerDetails: rejectedDetails },
];

/** Two texts with no prompt may each begin with it, as in TRL's implicit form. It is the words that they share. */
function extractSharedPrompt(record: TextRecord): TextRecord {
  const [chosen, rejected] = preferenceAnswers(record);
  if (record.prompt) return record;
  const prompt = chosen.slice(0, countSharedStart(chosen, rejected)).replace(/ ?\S*$/, '');
  return { ...record, prompt, answer: chosen.slice(prompt.length), rejected: rejected.slice(prompt.length) };
}

/** The chosen answer and then the rejected one, after the same tokens of their prompt. */
export function tokenizePreference(model: LanguageModel, record: TextRecord): Sequence[] {
  return withRecordContext(record, model, () => {
    const sequences = toPreferenceTurns(extractSharedPrompt(record)).map((turn) => tokenizeTurn(model, turn));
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

export const tokenizePairs = (model: LanguageModel, records: readonly TextRecord[]) =>
  records.flatMap((record) => toPreferenceTurns(record).map((turn) => tokenizeRewardTurn(model, record, turn)));

/** Throws for the first record that is no preference, or that `tokenizePreference` cannot take. */
export function checkPreferenceRecords(data: TextExamples, model: LanguageModel): void {
  requirePreferences(data, 'this method');
  for (const record of data.records) tokenizePreference(model, record);
}

function requirePreferences({ records }: TextExamples, learner: string): void {
  for (const { where, rejected } of records)
    if (rejected === undefined) throw inputError(`${where}: ${learner} needs "chosen" and "rejected" answers.`);
}

export const isRewardModel = ({ decoder }: LanguageModel) => Boolean(decoder.architecture.rewards);

/** Throws unless every record has what supervised training of this model needs. */
export function checkSupervisedRecords(data: TextExamples, model: LanguageModel): void {
  if (!isRewardModel(model)) {
    checkRecords(model, data, ['answer']);
    return;
  }
  requirePreferences(data, 'a reward model');
  tokenizePairs(model, data.records);
}
