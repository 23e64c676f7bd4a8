import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { type FinalReport, REPORT_FORMAT } from '../../federation/final-report.js';
import { inputError } from '../../shared/errors.js';
import { parsePageData, writePage } from '../../shared/node/pages.js';
import { REPORT_FILE } from '../storage/run-files.js';

const REWRITE_ADVICE = "Repeat the run's command. A finished run trains nothing more, and writes its report anew.";

/** Writes report.html, which needs no other file, and returns its path. */
export async function writeReportFile(folder: string, report: FinalReport): Promise<string> {
  const path = join(folder, REPORT_FILE);
  await writePage(path, 'report', report);
  return path;
}

function parseEmbeddedData(path: string, html: string): Partial<FinalReport> {
  try {
    return { ...(parsePageData(html) as object) };
  } catch {
    throw inputError(`${path} is damaged. ${REWRITE_ADVICE}`);
  }
}

export async function readReportFile(folder: string): Promise<FinalReport> {
  const path = join(folder, REPORT_FILE);
  if (!existsSync(path)) throw inputError(`${folder} has no ${REPORT_FILE}. Give the folder of a run that has ended.`);
  const report = parseEmbeddedData(path, await readFile(path, 'utf8'));
  if (report.format === undefined) throw inputError(`${path} is from an older Covey. ${REWRITE_ADVICE}`);
  if (report.format !== REPORT_FORMAT) throw inputError(`${path} has format ${report.format}, from a newer Covey.`);
  return report as FinalReport;
}
