import { appendFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { hasSecretCohorts } from '../../federation/job.js';
import type { RoundSummary, RunReport } from '../../federation/report.js';
import { packagePath, writeAtomically } from '../../shared/node/files.js';
import type { Run } from '../run/run.js';
import { METRICS_FILE, REPORT_FILE } from '../storage/run-folder.js';
import { buildReport } from './run-report.js';

const formatMetricsLine = ({
  round,
  clients,
  metrics,
  clientMetrics,
  tables,
  best,
  seconds,
  bytesDown,
  bytesUp,
}: RoundSummary) =>
  `${JSON.stringify({ format: 1, round, clients, metrics, clientMetrics, tables, best, seconds, bytesDown, bytesUp })}\n`;

/** metrics.jsonl is a copy of the database's history. Each start writes it anew, which mends whatever a crash left. */
export const rewriteMetrics = (out: string, history: readonly RoundSummary[]) =>
  writeAtomically(join(out, METRICS_FILE), history.map(formatMetricsLine).join(''), { durable: false });

export const appendMetrics = (out: string, round: RoundSummary) =>
  appendFileSync(join(out, METRICS_FILE), formatMetricsLine(round));

/** A report gets passed around, and differential privacy rests on nobody's knowing who was drawn. */
const withoutCohorts = (report: RunReport): RunReport => ({
  ...report,
  timeline: undefined,
  refusals: undefined,
  history: report.history.map((round) => ({ ...round, refusals: undefined })),
});

/** A round's count of clients, its bytes and its time each give away how many were drawn. */
const withoutCohortSizes = (report: RunReport): RunReport => ({
  ...report,
  totals: undefined,
  history: report.history.map(({ round, metrics }) => ({ round, metrics, clientMetrics: {} })),
});

/** Writes report.html, which needs no other file, and returns its path. */
export async function writeReport(run: Run, ending: { state: string; note?: string }): Promise<string> {
  let report = await buildReport(run, ending);
  if (report.dp) report = withoutCohorts(report);
  // The reason for a failure may name and count the round's clients.
  const note = ending.state === 'failed' ? 'The server has the reason.' : ending.note;
  if (hasSecretCohorts(run.job)) report = withoutCohortSizes({ ...report, note });
  // Escaping "<" keeps any text in the report from ending its script element.
  const json = JSON.stringify(report).replaceAll('<', '\\u003c');
  const path = join(run.folder.path, REPORT_FILE);
  const template = await readFile(packagePath('dist', 'pages', 'report.html'), 'utf8');
  await writeAtomically(
    path,
    template.replace('"REPORT"', () => json),
    { durable: false },
  );
  return path;
}
