import { getErrorMessage, inputError } from '../shared/errors.js';
import type { NamedBytes } from './data-file.js';

type Records = Iterable<object> | AsyncIterable<object>;

/** Reads data that is not in a file, such as a database's. Wherever a path to data goes, `NAME://...` then works too. */
export interface DataSourceDefinition {
  readonly name: string;
  /**
   * The records, each as a line of a JSONL file would have it, and in the same order each time. `location` is what follows
   * `NAME://`. It comes from whoever runs this process, and never from a server.
   */
  read(location: string): Records | Promise<Records>;
}

/** Declares a data source, for a plugin to export. */
export const defineDataSource = (definition: DataSourceDefinition) => definition;

/** The two parts of `NAME://LOCATION`. Nothing for an ordinary path. */
export function parseSourceUrl(path: string | undefined): { name: string; location: string } | undefined {
  const [, name, location] = /^([a-z][\w+.-]+):\/\/(.*)$/is.exec(path ?? '') ?? [];
  return name ? { name, location } : undefined;
}

const toJsonValue = (_key: string, value: unknown) => {
  if (typeof value === 'bigint') return String(value);
  return ArrayBuffer.isView(value) ? Array.from(value as Float32Array) : value;
};

/** A source's records as a JSONL file, so that they pass the same checks as any file. Messages omit the location, which may hold a password. */
export async function readDataSource(source: DataSourceDefinition, location: string): Promise<NamedBytes> {
  const name = `The data source "${source.name}"`;
  const lines: string[] = [];
  try {
    for await (const record of await source.read(location)) lines.push(`${JSON.stringify(record, toJsonValue)}\n`);
  } catch (error) {
    throw inputError(`${name} failed: ${getErrorMessage(error)}`);
  }
  if (lines.length === 0) throw inputError(`${name} gave no records.`);
  return { name, bytes: new Uint8Array(await new Blob(lines).arrayBuffer()), encoding: 'utf-8' };
}
