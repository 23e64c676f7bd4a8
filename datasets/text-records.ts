import { getErrorMessage, inputError } from '../shared/errors.js';
import { formatNameList, pluralize } from '../shared/format.js';
import { isRecord } from '../shared/objects.js';
import type { DataFile } from './data-file.js';
import type { LabelledRows } from './rows-interface.js';
import { FieldReader } from './texts/field-reader.js';
import { type LocatedValue, type NamedText, parseJsonValues, readRecordValues } from './texts/record-files.js';
import { readTextContent, readUndesirableFlag, type TextContent } from './texts/record-forms.js';
import { listContentWarnings } from './texts/record-warnings.js';

export interface TextRecord extends TextContent {
  /** The file and line, for error messages. Never sent. */
  readonly where: string;
}

/** Data for a language model. Its labels serve only to split it among simulated clients. */
export interface TextRows extends LabelledRows {
  readonly kind: 'language';
  readonly records: readonly TextRecord[];
}

/** Clients that train a language model have no schema to agree on. */
export interface TextSchema {
  readonly kind: 'language';
}

export interface TextExamples {
  readonly size: number;
  readonly records: readonly TextRecord[];
  /** The kind of each record, if the job's `data.label` names a field for that. */
  readonly labels?: readonly string[];
}

interface TextReadOptions {
  /** The fields that a simulation splits by. */
  readonly label?: string;
  readonly groupBy?: string;
  /** Only the prompts will be used, so no record is left out for its answer. */
  readonly promptsOnly?: boolean;
}

export interface ParsedTextRecord {
  readonly record: TextRecord;
  readonly label: string;
  readonly group: string;
  /** Whether its answer is marked as one to avoid. */
  readonly isUndesirable: boolean;
  readonly unusedFields: readonly string[];
}

export function parseTextRecord(value: unknown, where: string, options: TextReadOptions = {}): ParsedTextRecord {
  try {
    if (!isRecord(value)) throw new Error('a record must be a JSON object');
    const fields = new FieldReader(value);
    const requireField = (name?: string) => {
      if (name === undefined) return '';
      if (!fields.find(name)) throw new Error(`it has no field "${name}"`);
      return typeof fields.peek(name) === 'boolean' ? String(fields.read(name)) : (fields.readText(name) as string);
    };
    const content = readTextContent(fields);
    return {
      record: { where, ...content },
      label: requireField(options.label),
      group: requireField(options.groupBy),
      isUndesirable: readUndesirableFlag(fields, content) && !options.promptsOnly,
      unusedFields: fields.listUnused(),
    };
  } catch (error) {
    throw inputError(`${where}: ${getErrorMessage(error)}.`);
  }
}

/** The records that can be trained on, with warnings of all that was left out. */
export function collectTextRows(
  source: string,
  parsed: readonly ParsedTextRecord[],
  { groupBy, promptsOnly }: TextReadOptions = {},
): TextRows {
  const kept = parsed.filter(({ isUndesirable }) => !isUndesirable);
  const unusedFields = [...new Set(parsed.flatMap((each) => each.unusedFields))].map((name) => `"${name}"`);
  const records = kept.map(({ record }) => record);
  const warnings = listContentWarnings(records, { promptsOnly });
  if (unusedFields.length > 0) warnings.push(`${source}: these fields are not used: ${formatNameList(unusedFields)}.`);
  if (kept.length < parsed.length)
    warnings.push(
      `${source}: left out ${pluralize(parsed.length - kept.length, 'record')} labelled false, whose answers must not be learned. To train against such answers, pair them as "chosen" and "rejected" for the method dpo.`,
    );
  return {
    kind: 'language',
    source,
    records,
    labels: kept.map(({ label }) => label),
    groups: groupBy === undefined ? undefined : kept.map(({ group }) => group),
    ...(warnings.length > 0 && { warnings }),
  };
}

function toTextRows(source: string, values: readonly LocatedValue[], options?: TextReadOptions): TextRows {
  const parsed = values.map(({ where, value }) => parseTextRecord(value, where, options));
  if (parsed.length === 0) throw inputError(`${source} has no records.`);
  const rows = collectTextRows(source, parsed, options);
  if (rows.records.length === 0)
    throw inputError(`${source}: every record is labelled false, so there is no answer to learn.`);
  return rows;
}

/** Parses JSON or JSON Lines, with records in any of the forms of `readTextContent`. */
export const parseTexts = (file: NamedText, options?: TextReadOptions): TextRows =>
  toTextRows(file.name, parseJsonValues(file), options);

/** The same for a file, which may also be Parquet or CSV. */
export const readTexts = async (file: DataFile, options?: TextReadOptions): Promise<TextRows> =>
  toTextRows(file.name, await readRecordValues(file), options);
