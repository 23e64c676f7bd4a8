import type { Baseline, FinalReport } from '../../federation/final-report.js';
import { collectLatestMetrics } from '../../federation/metrics/headline.js';
import { inputError } from '../../shared/errors.js';
import { formatNameList } from '../../shared/format.js';
import { redactRounds, redactSite } from './redaction.js';
import { readReportFile, writeReportFile } from './report-file.js';

/** The settings that decide which rows are held out for testing, and what their label is. */
const TEST_SETTINGS = /^(seed|evaluate\.on|data\.(testFraction|testRows|label|entity|task|generate\..*))$/;
/** Where each site holds out its own rows, so does the way that the rows are split among the sites. */
const SITE_SETTINGS = /^data\.(partition\..*|trainRows)$/;

const differ = (a: number | undefined, b: number | undefined) => a !== undefined && b !== undefined && a !== b;

const countTestRows = (report: FinalReport) => collectLatestMetrics(report).testRows;

const listSiteNames = ({ sites }: Pick<FinalReport, 'sites'>) => sites.map(({ name }) => name).join();

/** Why even one site's test rows may not be the same in both runs. */
function findRowMismatch(report: FinalReport, other: FinalReport): string | undefined {
  const { hasSharedTestSet, isSimulation } = report;
  const decidesTestRows = (key: string) => TEST_SETTINGS.test(key) || (!hasSharedTestSet && SITE_SETTINGS.test(key));
  const differing = Object.keys({ ...report.settings, ...other.settings }).filter(
    (key) => decidesTestRows(key) && report.settings[key] !== other.settings[key],
  );
  if (differing.length > 0) return `they differ in ${formatNameList(differing)}`;
  if (isSimulation !== other.isSimulation) return 'only one of them is a simulation';
  if (hasSharedTestSet !== other.hasSharedTestSet) return 'only one of them has test data on the server';
  if (hasSharedTestSet && differ(countTestRows(report), countTestRows(other)))
    return 'their test sets have different sizes';
  const limitsRowsAlike = report.settings['data.trainRows'] === other.settings['data.trainRows'];
  if (isSimulation && limitsRowsAlike && differ(report.data?.rows, other.data?.rows))
    return 'their data has different sizes';
  if (hasSharedTestSet) return undefined;
  if (report.isPooled !== other.isPooled) return 'the one that pools the data holds out rows of its own';
  if (isSimulation && listSiteNames(report) !== listSiteNames(other))
    return 'they split the data among different sites';
  const otherRows = new Map(other.sites.map(({ name, trainingRows }) => [name, trainingRows]));
  const changed = report.sites.filter(({ name, trainingRows }) => differ(trainingRows, otherRows.get(name)));
  return changed.length > 0 ? `${formatNameList(changed.map(({ name }) => name))} had other data` : undefined;
}

/** The sites whose rows a run's final scores are of. It is empty if the report does not say. */
function listScoredSites({ sites }: FinalReport): string {
  const lastRound = Math.max(...sites.map(({ scores }) => scores?.round ?? 0));
  return listSiteNames({ sites: sites.filter(({ scores }) => scores?.round === lastRound) });
}

/** Whether the overall scores are of different sites' rows. Each site's own scores can be compared all the same. */
function scoresOtherSites(report: FinalReport, other: FinalReport): boolean {
  if (report.hasSharedTestSet) return false;
  const [scored, otherScored] = [report, other].map(listScoredSites);
  if (scored && otherScored && scored !== otherScored) return true;
  return listSiteNames(report) !== listSiteNames(other) || differ(countTestRows(report), countTestRows(other));
}

/** A baseline may have run with less privacy, and shows no more of a site than the run's own report may. */
function toBaseline(report: FinalReport, other: FinalReport): Baseline {
  const { name, method, state, round, settings, hasMethodsModel } = other;
  const { history, kept } = redactRounds(other, report.privacy, other.sites);
  const rowMismatch = findRowMismatch(report, other);
  return {
    ...{ name, method, state, round, kept, settings, hasMethodsModel },
    history: history.map(({ round, metrics }) => ({ round, metrics, clientMetrics: {} })),
    sites: other.isPooled ? [] : other.sites.map((site) => redactSite(site, report.privacy)),
    mismatch: rowMismatch ?? (scoresOtherSites(report, other) ? 'they were scored at different sites' : undefined),
    areSitesComparable: rowMismatch === undefined,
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
