import type { NamedBytes } from '../datasets/data-file.js';
import { parseSourceUrl, readDataSource } from '../datasets/data-source.js';
import type { Plugin } from '../federation/contract.js';
import { inputError } from '../shared/errors.js';
import { PluginRegistry } from './plugin-registry.js';

/** The records of `NAME://LOCATION` as a JSONL file, from the plugin of that name. Nothing for an ordinary path. */
export async function readSourceUrl(
  path: string | undefined,
  plugins: readonly Plugin[],
): Promise<NamedBytes | undefined> {
  const url = parseSourceUrl(path);
  if (!url) return undefined;
  const dataSource = await new PluginRegistry(plugins).find('dataSource', url.name);
  if (!dataSource)
    throw inputError(`No plugin reads "${url.name}://" data. Give a file or a folder, or a --plugin that does.`);
  return readDataSource(dataSource, url.location);
}
