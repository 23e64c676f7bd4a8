import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { DataSummary } from '../../datasets/pooled-column-summary.js';
import { getJobAdapter } from '../../domains/index.js';
import { type FinalReport, type PrivacySummary, REPORT_FORMAT } from '../../federation/final-report.js';
import { hasSecretCohorts } from '../../federation/job.js';
import { listPrivacyWarnings } from '../../federation/privacy/checks.js';
import type { MethodInstance } from '../../jobs/instance.js';
import type { ModelTable } from '../../models/classifiers/predictor.js';
import { getErrorMessage } from '../../shared/errors.js';
import { listPreferredMetrics } from '../monitoring/preferred-metrics.js';
import { buildReport } from '../monitoring/run-report.js';
import type { Run } from '../run/run.js';
import { readStatistics, STATISTICS_FILE } from '../storage/statistics-file.js';
import { redactReport } from './redaction.js';
import { listSettings } from './settings.js';
import { listSiteResults } from './site-results.js';

export interface RunEnding {
  readonly state: 'finished' | 'failed' | 'cancelled' | 'interrupted';
  readonly note?: string;
  /** What the model has learnt, such as its coefficients. */
  readonly modelTables?: readonly ModelTable[];
}

/** Not every kind of data has statistics, and a standby's folder lacks those that another server wrote. */
async function readDataSummary(run: Run): Promise<DataSummary | undefined> {
  if (!existsSync(join(run.folder.path, STATISTICS_FILE))) return undefined;
  try {
    return await readStatistics(run.folder.path);
  } catch (error) {
    run.warn(`The report has no summary of the data. ${getErrorMessage(error).replace(run.folder.path, run.name)}`);
    return undefined;
  }
}

/** A round that did not commit may have released noised values all the same. */
async function computeEpsilonSpent(run: Run, instance: MethodInstance | undefined): Promise<number | undefined> {
  const account = (await run.folder.store.openRound())?.account;
  if (account && instance?.accountant) return instance.accountant.epsilonAfter(account);
  return run.last?.metrics.epsilon;
}

async function summarizePrivacy(run: Run, instance: MethodInstance | undefined): Promise<PrivacySummary> {
  const { privacy, data } = run.job;
  const { dp } = privacy;
  return {
    secureAggregation: privacy.secureAggregation !== undefined,
    minCount: data.minCount,
    dp: dp && {
      unit: dp.unit ?? 'site',
      epsilon: await computeEpsilonSpent(run, instance),
      budget: dp.epsilon,
      delta: dp.delta,
      hasSecretCohorts: hasSecretCohorts(run.job),
    },
  };
}

/** Nothing, if the run ended before the sites agreed on a schema, or because the method could not be built. */
function findMethodInstance({ inputs, schema }: Run): MethodInstance | undefined {
  try {
    return schema && inputs.buildMethod(schema).instance;
  } catch {
    return undefined;
  }
}

/** The warnings that follow from the job and the server's own inputs, and from no site's data. */
function listSafeWarnings({ job, inputs, settings }: Run, instance: MethodInstance | undefined): string[] {
  const notes = inputs.notes.filter((note) => !settings.simulation?.warnings?.includes(note));
  if (!instance) return notes;
  return [...notes, ...listPrivacyWarnings(job, [...instance.pipelines.values()], instance.accountant)];
}

export async function buildFinalReport(run: Run, ending: RunEnding): Promise<FinalReport> {
  const { job, settings } = run;
  const { definition } = run.inputs.resolved;
  const { hasOwnSplits, isRunBySites = false } = getJobAdapter(job);
  const instance = findMethodInstance(run);
  // The fields are named one by one, so that what is added to the dashboard does not get into a report unseen.
  const { runId, name, method, round, rounds, history, kept, tables, totals, refusals, timeline } = await buildReport(
    run,
    ending,
  );
  const upToKept = (await run.folder.store.history()).filter((summary) => summary.round <= (kept?.round ?? round));
  const data = await readDataSummary(run);
  const report: FinalReport = {
    format: REPORT_FORMAT,
    ...{ runId, name, method, round, rounds, history, kept, tables, totals, refusals, timeline },
    state: ending.state,
    note: ending.note,
    writtenAt: new Date().toISOString(),
    isSimulation: settings.simulation !== undefined,
    backend: run.record.backend,
    preferredMetrics: listPreferredMetrics(job),
    settings: listSettings(job),
    hasSharedTestSet: run.inputs.test !== undefined && !(settings.simulation && hasOwnSplits),
    hasMethodsModel: Boolean(definition.predictor ?? definition.analytic),
    isRunBySites,
    isPooled: definition.pooled ?? false,
    ...listSiteResults(run, upToKept),
    data,
    modelTables: ending.modelTables ?? [],
    warnings: run.warnings.snapshot,
    privacy: await summarizePrivacy(run, instance),
  };
  return redactReport(report, listSafeWarnings(run, instance));
}
