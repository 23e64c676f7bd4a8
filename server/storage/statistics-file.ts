import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { readInputText } from '../../datasets/node/files.js';
import type { DataSummary } from '../../datasets/pooled-column-summary.js';
import { inputError } from '../../shared/errors.js';
import { writeAtomically } from '../../shared/node/files.js';

export const STATISTICS_FILE = 'statistics.json';
const FORMAT = 1;

export const writeStatistics = (folder: string, summary: DataSummary) =>
  writeAtomically(join(folder, STATISTICS_FILE), `${JSON.stringify({ format: FORMAT, ...summary }, undefined, 1)}\n`);

function parseStatistics(path: string, text: string): DataSummary & { format: number } {
  try {
    return JSON.parse(text);
  } catch {
    throw inputError(`${path} is damaged. Restore it from a backup.`);
  }
}

export async function readStatistics(folder: string): Promise<DataSummary> {
  const path = join(folder, STATISTICS_FILE);
  if (!existsSync(path)) throw inputError(`The sites of the run in ${folder} have pooled no statistics.`);
  const { format, ...summary } = parseStatistics(path, await readInputText(path));
  if (format !== FORMAT) throw inputError(`${path} has format ${format}, from a newer Covey.`);
  return summary;
}
