// Weka's attribute-relation file format: https://waikato.github.io/weka-wiki/formats_and_processing/arff_stable/
import { inputError } from '../../shared/errors.js';
import type { DataFile } from '../data-file.js';
import type { ReadOptions } from '../read-options.js';
import { TableBuilder } from '../tables/table-builder.js';
import type { TableRows } from '../tables/table-types.js';
import { forEachLine } from './text-stream.js';

interface Attribute {
  readonly name: string;
  /** The declared values, if it is nominal. */
  readonly values?: ReadonlySet<string>;
  /** Its value in a sparse row that leaves it out. */
  readonly omitted?: string | number;
}

/** A comment, a quoted value, a brace, a comma or a bare value. */
const TOKEN = /%.*|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[{},]|[^\s{},%]+/g;
const ESCAPES: Readonly<Record<string, string>> = { n: '\n', r: '\r', t: '\t' };

/** As in Weka, commas and spaces separate alike. */
const tokenize = (text: string) => (text.match(TOKEN) ?? []).filter((token) => token !== ',' && token[0] !== '%');

function unquote(token: string): string {
  if (!/^(['"]).*\1$/s.test(token)) return token;
  return token.slice(1, -1).replace(/\\(.)/g, (_, character) => ESCAPES[character] ?? character);
}

function parseAttribute([, name = '', type = '', ...rest]: readonly string[], where: string): Attribute {
  if (type === '{' && rest.at(-1) === '}') {
    const values = rest.slice(0, -1).map(unquote);
    return { name: unquote(name), values: new Set(values), omitted: values[0] };
  }
  if (/^(numeric|real|integer)$/i.test(type)) return { name: unquote(name), omitted: 0 };
  if (/^(string|date)$/i.test(type)) return { name: unquote(name) };
  throw inputError(
    `${where}: the ARFF attribute ${name} has the type "${type}". Covey reads numeric, string and date attributes, and nominal ones with their values on one line.`,
  );
}

function parseRow(tokens: readonly string[], attributes: readonly Attribute[], where: string): unknown[] {
  if (tokens.lastIndexOf('{') > 0) throw inputError(`${where}: Covey does not use ARFF's row weights. Remove them.`);
  const parseValue = (token: string, { name, values }: Attribute) => {
    if (token === '?') return undefined;
    const value = unquote(token);
    if (values?.has(value) === false) throw inputError(`${where}: "${value}" is not a declared value of "${name}".`);
    return value;
  };
  if (tokens[0] !== '{') {
    if (tokens.length === attributes.length) return tokens.map((token, i) => parseValue(token, attributes[i]));
    throw inputError(`${where}: it has ${tokens.length} values, and the header has ${attributes.length} attributes.`);
  }
  const sparseRowError = () =>
    inputError(`${where}: a sparse row must be {index value, ...}, with indices from 0 to ${attributes.length - 1}.`);
  if (tokens.at(-1) !== '}' || tokens.length % 2 !== 0) throw sparseRowError();
  const row = attributes.map(({ omitted }) => omitted);
  for (let i = 1; i < tokens.length - 1; i += 2) {
    const index = Number(tokens[i]);
    if (!attributes[index]) throw sparseRowError();
    row[index] = parseValue(tokens[i + 1], attributes[index]);
  }
  return row;
}

/** A nominal attribute is a category even if its values are numbers, unless the job types it. */
export async function readArff(file: DataFile, options: ReadOptions): Promise<TableRows> {
  const placeOf = (line: number) => `${file.name}, line ${line}`;
  const attributes: Attribute[] = [];
  const startTable = () => {
    const nominal = attributes.filter(({ values }) => values).map(({ name }) => [name, 'category']);
    return new TableBuilder(
      { source: file.name, names: attributes.map(({ name }) => name), where: file.name, placeOf, mark: '.' },
      { ...options, types: { ...Object.fromEntries(nominal), ...options.types } },
    );
  };
  let table: TableBuilder | undefined;
  await forEachLine(file, (text, line) => {
    const tokens = tokenize(text);
    if (tokens.length === 0) return;
    if (table) table.add(parseRow(tokens, attributes, placeOf(line)), line);
    else if (/^@attribute$/i.test(tokens[0])) attributes.push(parseAttribute(tokens, placeOf(line)));
    else if (/^@data$/i.test(tokens[0])) table = startTable();
    else if (!/^@relation$/i.test(tokens[0]))
      throw inputError(`${placeOf(line)}: ARFF needs @attribute or @data here.`);
  });
  if (!table) throw inputError(`${file.name} is an ARFF file with no @data line.`);
  return table.finish();
}
