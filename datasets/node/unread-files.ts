import { dirname, join, resolve } from 'node:path';
import { formatNameList, pluralize } from '../../shared/format.js';
import { statInput } from '../../shared/node/files.js';
import type { AnyRows, Dataset } from '../rows.js';
import { type HashingOpener, listFolder } from './files.js';

/** The given files' folders, and all the folders above those. */
function listAncestors(paths: Iterable<string>): Set<string> {
  const ancestors = new Set<string>();
  for (const path of paths)
    for (let folder = dirname(path); !ancestors.has(folder); folder = dirname(folder)) ancestors.add(folder);
  return ancestors;
}

/**
 * If `path` is a folder, a warning that counts what `opener` has not read of it, whichever reader passed it over.
 * Hidden files are not counted. A subfolder of which nothing was read counts as one, and is not entered.
 */
async function describeUnreadFiles(path: string, { paths }: HashingOpener): Promise<string[]> {
  if (!(await statInput(path)).isDirectory()) return [];
  const usedFolders = listAncestors(paths);
  const unread = { file: [] as string[], folder: [] as string[] };
  async function visit(subfolder: string): Promise<void> {
    const { files, folders } = await listFolder(join(path, subfolder));
    for (const name of files) if (!paths.has(resolve(path, subfolder, name))) unread.file.push(join(subfolder, name));
    for (const name of folders) {
      if (usedFolders.has(resolve(path, subfolder, name))) await visit(join(subfolder, name));
      else unread.folder.push(join(subfolder, name));
    }
  }
  await visit('');
  const counts = Object.entries(unread).flatMap(([noun, { length }]) => (length ? pluralize(length, noun) : []));
  const names = formatNameList([...unread.folder, ...unread.file]);
  return counts.length ? [`Skipped ${counts.join(' and ')} in ${path}: ${names}.`] : [];
}

/** Adds the digest of what was read from `path`, and gathers every warning on the training rows. */
export async function finishLoading<R extends AnyRows>(path: string, opener: HashingOpener, data: Dataset<R>) {
  const unread = await describeUnreadFiles(path, opener);
  const warnings = [...new Set([...(data.train.warnings ?? []), ...(data.test?.warnings ?? []), ...unread])];
  return { ...data, train: warnings.length ? { ...data.train, warnings } : data.train, digest: opener.digest };
}
