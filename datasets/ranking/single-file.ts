import type { DataFile } from '../data-file.js';
import { readRawText } from '../formats/raw-table.js';
import { createRankingDataset, type RankingDataset } from './dataset.js';
import { findLogHeader, logsToDataset } from './interaction-log.js';
import { readRecordFile } from './json-lines.js';

/** Reads one text file: an interaction log, or else whatever `readRecordFile` takes. */
export async function readRankingFile(file: DataFile, groupBy?: string, dayFirst?: boolean): Promise<RankingDataset> {
  if (await findLogHeader(file)) return logsToDataset(file.name, [await readRawText(file)], { groupBy, dayFirst });
  return createRankingDataset(file.name, await readRecordFile(file, groupBy));
}
