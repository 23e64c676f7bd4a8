import type { TextExamples, TextRecord } from '../../datasets/text-records.js';
import type { LanguageModel } from '../../models/language/model.js';
import type { Sequence } from '../../models/language/packing.js';
import { toRewardSequence } from '../../models/language/reward-model.js';
import { getErrorMessage, inputError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';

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

/** A record's prompt in a model's tokens, with room left for at least one more. */
export function tokenizePrompt(model: LanguageModel, record: TextRecord): number[] {
  return withRecordContext(record, model, () => {
    const tokens = model.tokenizer.prompt(record.prompt ?? '');
    const { context } = model.decoder.architecture;
    if (tokens.length < context) return tokens;
    throw new Error(
      `its prompt has ${tokens.length} tokens, and the context holds ${context} with the answer. Shorten it`,
    );
  });
}

/** What supervised training makes of a record: each assistant's turn, or each window. An answer is cut at the context's end. */
export function tokenizeRecord(model: LanguageModel, record: TextRecord): Sequence[] {
  const { tokenizer } = model;
  const { context } = model.decoder.architecture;
  const encodeWithEnd = (text: string) => [
    ...withRecordContext(record, model, () => tokenizer.encode(text)),
    tokenizer.end,
  ];
  if (record.prompt === undefined) {
    const tokens = [tokenizer.start, ...encodeWithEnd(record.answer ?? '')];
    const windowSize = Math.min(WINDOW_TOKENS, context) - 1;
    return range(Math.ceil((tokens.length - 1) / windowSize)).map((i) => ({
      prompt: [tokens[i * windowSize]],
      answer: tokens.slice(i * windowSize + 1, (i + 1) * windowSize + 1),
    }));
  }
  const messages = typeof record.prompt === 'string' ? [] : record.prompt;
  const earlierTurns = messages.flatMap(({ role, content }, i) =>
    role === 'assistant' && i > 0 ? [{ ...record, prompt: messages.slice(0, i), answer: content }] : [],
  );
  return [...earlierTurns, record].map((turn) => {
    const prompt = tokenizePrompt(model, turn);
    return { prompt, answer: encodeWithEnd(turn.answer ?? '').slice(0, context - prompt.length) };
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

// Reward models, which learn from pairs of a chosen and a rejected answer.

/** A response to a record's prompt, in a reward model's tokens. */
export const tokenizeForReward = (model: LanguageModel, record: TextRecord, response: string): Sequence =>
  withRecordContext(record, model, () =>
    toRewardSequence(model, model.tokenizer.prompt(record.prompt ?? ''), model.tokenizer.encode(response)),
  );

/** The chosen answer, and then the rejected one. */
export const preferenceAnswers = ({ answer = '', rejected = '' }: TextRecord) => [answer, rejected];

export const tokenizePairs = (model: LanguageModel, records: readonly TextRecord[]) =>
  records.flatMap((record) => preferenceAnswers(record).map((answer) => tokenizeForReward(model, record, answer)));

function checkPreferences(model: LanguageModel, { records }: TextExamples): void {
  for (const { where, rejected } of records)
    if (rejected === undefined) throw inputError(`${where}: a reward model needs "chosen" and "rejected" answers.`);
  tokenizePairs(model, records);
}

export const isRewardModel = ({ decoder }: LanguageModel) => Boolean(decoder.architecture.rewards);

/** Throws unless every record has what supervised training of this model needs. */
export function checkSupervisedRecords(data: TextExamples, model: LanguageModel): void {
  if (isRewardModel(model)) checkPreferences(model, data);
  else checkRecords(model, data, ['answer']);
}
