import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import type { RoundSummary } from '../../federation/report.js';
import { writeAtomically } from '../../shared/node/files.js';
import { buildFinalReport, type RunEnding } from '../report/build-report.js';
import { writeReportFile } from '../report/report-file.js';
import type { Run } from '../run/run.js';
import { METRICS_FILE } from '../storage/run-folder.js';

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

/** Writes report.html, and returns its path. */
export const writeReport = async (run: Run, ending: RunEnding) =>
  writeReportFile(run.folder.path, await buildFinalReport(run, ending));
