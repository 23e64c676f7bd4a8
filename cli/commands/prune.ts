import { lstatSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { inputError } from '../../shared/errors.js';
import { formatBytes } from '../../shared/format.js';
import { total } from '../../shared/math.js';
import { describeFileError, packagePath } from '../../shared/node/files.js';
import type { Output } from '../output.js';
import { findUnusedEngineFiles } from '../unused-engine-files.js';

function measureBytes(path: string): number {
  const stats = lstatSync(path);
  return stats.isDirectory() ? total(readdirSync(path).map((name) => measureBytes(join(path, name)))) : stats.size;
}

function remove(path: string): void {
  try {
    rmSync(path, { recursive: true });
  } catch (error) {
    throw inputError(`Cannot delete ${path}: ${describeFileError(error)}. Run this as the user who installed Covey.`);
  }
}

export async function run(output: Output, { dryRun = false }: { dryRun?: boolean }): Promise<void> {
  const unused = findUnusedEngineFiles(packagePath(), process).filter(({ paths }) => paths.length > 0);
  for (const { name, paths } of unused) {
    const bytes = total(paths.map(measureBytes));
    if (!dryRun) for (const path of paths) remove(path);
    output.record({ event: 'pruned', package: name, bytes, paths, dryRun });
    output.print(`${dryRun ? 'Would delete' : 'Deleted'} ${formatBytes(bytes)} of ${name}.`);
    if (dryRun) for (const path of paths) output.print(`  ${path}`);
  }
  if (unused.length === 0) output.print('There is nothing to delete.');
}
