import type { TextExamples, TextRecord } from '../../datasets/text-records.js';
import { listTrainedTurns, type TextContent } from '../../datasets/texts/record-forms.js';
import type { LanguageModel } from '../../models/language/model.js';
import type { Sequence } from '../../models/language/packing.js';
import { getErrorMessage, inputError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import { fitChatToTemplate } from './chat-formatting.js';
import { tokenizeTurn } from './turn-tokenization.js';

/** Running text is cut into windows of this many tokens, or of the context if that is less. */
const WINDOW_TOKENS = 512;

/** An upper bound on a token's text, far above that of any real tokenizer. */
export const MAX_CHARACTERS_PER_TOKEN = 1024;

/** Says which record and which model it was, if `work` throws. */
export function withRecordContext<T>(record: TextRecord, model: LanguageModel, work: () => T): T {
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
export function fitToContext(model: LanguageModel, { prompt, answer }: Sequence): Sequence {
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

function tokenizeTurns(model: LanguageModel, record: TextRecord, turns: readonly TextContent[]): Sequence[] {
  return withRecordContext(record, model, () =>
    record.prompt === undefined
      ? tokenizeRunningText(model, record.answer ?? '')
      : turns.map((turn) => fitToContext(model, tokenizeTurn(model, turn))),
  );
}

/** What supervised training makes of a record: each assistant's turn, or each window of running text. */
export const tokenizeRecord = (model: LanguageModel, record: TextRecord): Sequence[] =>
  tokenizeTurns(model, record, listTrainedTurns(record));

/** Each record's own prompt and answer, without a chat's earlier turns. */
export const tokenizeFinalTurns = (model: LanguageModel, records: readonly TextRecord[]) =>
  records.flatMap((record) => tokenizeTurns(model, record, [record]).slice(-1));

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
    if (!surelyFits || seenCharacters.size > seenCount) {
      tokenizeRecord(model, record);
      if (record.answer === undefined) tokenizePrompt(model, record);
    }
  }
}

export const isRewardModel = ({ decoder }: LanguageModel) => Boolean(decoder.architecture.rewards);
