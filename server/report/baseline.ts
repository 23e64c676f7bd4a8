import type { Baseline, FinalReport } from '../../federation/final-report.js';
import { inputError } from '../../shared/errors.js';
import { formatNameList } from '../../shared/format.js';
import { redactRounds, redactSite } from './redaction.js';
import { readReportFile, writeReportFile } from './report-file.js';

/** The settings that decide which rows are held out for testing, and what their label is. */
const TEST_SETTINGS = /^(seed|evaluate\.on|data\.(testFraction|testRows|label|entity|task|generate\..*))$/;
/** Where each site holds out its own rows, so does the way that the rows are split among the sites. */
const SITE_SETTINGS = /^data\.(partition\..*|trainRows)$/;

function findMismatch(report: FinalReport, other: FinalReport): string | undefined {
  const decidesTestRows = (key: string) =>
    TEST_SETTINGS.test(key) || (!report.hasSharedTestSet && SITE_SETTINGS.test(key));
  const differing = Object.keys({ ...report.settings, ...other.settings }).filter(
    (key) => decidesTestRows(key) && report.settings[key] !== other.settings[key],
  );
  if (differing.length > 0) return `they differ in ${formatNameList(differing)}`;
  if (report.isSimulation !== other.isSimulation) return 'only one of them is a simulation';
  if (report.hasSharedTestSet !== other.hasSharedTestSet) return 'only one of them has test data on the server';
  if (!report.hasSharedTestSet && report.isPooled !== other.isPooled)
    return 'the one that pools the data holds out rows of its own';
  const listNames = ({ sites }: FinalReport) => sites.map(({ name }) => name).join();
  if (!report.hasSharedTestSet && listNames(report) !== listNames(other)) return 'they had different sites';
  if (report.data && other.data && report.data.rows !== other.data.rows) return 'their data has different sizes';
  return undefined;
}

/** A baseline may have run with less privacy, and shows no more of a site than the run's own report may. */
function toBaseline(report: FinalReport, other: FinalReport): Baseline {
  const { name, method, state, round, settings, hasMethodsModel } = other;
  const { history, kept } = redactRounds(other, report.privacy, other.sites);
  return {
    ...{ name, method, state, round, kept, settings, hasMethodsModel },
    history: history.map(({ round, metrics }) => ({ round, metrics, clientMetrics: {} })),
    sites: other.isPooled ? [] : other.sites.map((site) => redactSite(site, report.privacy)),
    mismatch: findMismatch(report, other),
  };
}

/** Rewrites a run's report, with another run beside it as its baseline. */
export async function addBaselineToReport(folder: string, baselineFolder: string) {
  const report = await readReportFile(folder);
  const other = await readReportFile(baselineFolder);
  if (other.runId === report.runId) throw inputError('A run cannot be its own baseline. Give the folder of another.');
  if (other.round === 0) throw inputError(`The run in ${baselineFolder} finished no round, so it has no scores.`);
  const baseline = toBaseline(report, other);
  return { path: await writeReportFile(folder, { ...report, baseline }), mismatch: baseline.mismatch };
}
