// A table's text column as the token ids that a text encoder takes.
import { Tokenizer } from '@huggingface/tokenizers';
import type { Examples } from '../../datasets/encoding.js';
import type { Rows } from '../../datasets/rows.js';
import { normalizeColumnName } from '../../datasets/tables/cells.js';
import { quoteNames } from '../../datasets/tables/contract-check.js';
import { getErrorMessage, inputError } from '../../shared/errors.js';
import { SettingError } from '../../shared/settings.js';
import type { ClassifierSchema } from '../classifiers/custom-model.js';
import type { TokenizerFiles } from '../language/tokenizer.js';
import { PADDING_ID, type TextPreprocessing } from './network.js';

/** Gives all of a text's token ids, with the special tokens around them. */
export type Tokenize = (text: string) => number[];

export function createTokenize({ tokenizer, settings }: TokenizerFiles, { lowerCase }: TextPreprocessing): Tokenize {
  try {
    const library = new Tokenizer(tokenizer, settings);
    return (text) => library.encode(lowerCase ? text.toLowerCase() : text).ids;
  } catch (error) {
    throw inputError(`The tokenizer cannot be read: ${getErrorMessage(error)}`);
  }
}

/** The name of the column that an encoder reads. Any other feature would be ignored, and so is refused. */
export function requireTextColumn({ kind, shape, columns }: ClassifierSchema, encoderName: string): string {
  const refusal = (problem: string) =>
    new SettingError(['model'], `${encoderName} reads one column of text, and ${problem}`);
  if (!columns)
    throw refusal(`this data is ${kind === 'image' ? 'images' : 'no table'}. Give it a table with such a column.`);
  if (shape.length > 1) throw refusal('data.window gives it several rows at once. Remove that.');
  const names = quoteNames(columns.map(({ name }) => name));
  if (columns.length > 1)
    throw refusal(`the table has the features ${names}. List that one alone in data.features, with the type text.`);
  if (columns[0].type !== 'text')
    throw refusal(`${names} is read as a ${columns[0].type}. Make it text in data.types.`);
  return columns[0].name;
}

/** A missing cell is an empty text. */
export function listTexts(rows: Rows, columnName: string): string[] {
  const key = normalizeColumnName(columnName);
  const column = rows.kind === 'table' && rows.columns.find(({ name }) => normalizeColumnName(name) === key);
  if (!column) throw inputError(`${rows.source} has no column "${columnName}".`);
  return rows.origins.map((row) => column.textAt(row) ?? '');
}

/** As transformers does, it keeps the closing special token. */
const truncate = (ids: number[], maxTokens: number) =>
  ids.length > maxTokens ? [...ids.slice(0, maxTokens - 1), ids[ids.length - 1]] : ids;

/** Rows of token ids, padded to the longest of these texts. */
export function encodeTexts(
  texts: readonly string[],
  tokenize: Tokenize,
  maxTokens: number,
): Pick<Examples, 'shape' | 'write'> {
  const rows = texts.map((text) => Int32Array.from(truncate(tokenize(text), maxTokens)));
  const length = rows.reduce((longest, ids) => Math.max(longest, ids.length), 1);
  return {
    shape: [length],
    write(row, target, offset) {
      target.fill(PADDING_ID, offset, offset + length);
      target.set(rows[row], offset);
    },
  };
}

/** Enough to estimate a percentage, without tokenising a large table twice. */
const SAMPLED_TEXTS = 1000;

/** The token counts of evenly spaced texts. */
function sampleTokenCounts(texts: readonly string[], tokenize: Tokenize): number[] {
  const stride = Math.ceil(texts.length / SAMPLED_TEXTS);
  return texts.filter((_, row) => row % stride === 0).map((text) => tokenize(text).length);
}

export function listTruncationWarnings(texts: readonly string[], tokenize: Tokenize, maxTokens: number): string[] {
  const counts = sampleTokenCounts(texts, tokenize);
  const percent = Math.ceil((100 * counts.filter((count) => count > maxTokens).length) / counts.length);
  return percent > 0
    ? [
        `About ${percent}% of the texts are longer than model.maxTokens, so only their first ${maxTokens} tokens are read.`,
      ]
    : [];
}
