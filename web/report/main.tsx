import type { FinalReport } from '../../federation/final-report.js';
import { Card } from '../components/card.js';
import { Chart } from '../components/chart.js';
import { mountPage, Page, readEmbeddedData } from '../components/page.js';
import { buildCurves, type Curve } from '../run/curves.js';
import { Refusals } from '../run/refusals.js';
import { ScoreTables } from '../run/score-tables.js';
import { Timeline } from '../run/timeline.js';
import { Warnings } from '../run/warnings.js';
import { labelRuns } from './comparison.js';
import { DataSummary } from './data-summary.js';
import { AllMetrics } from './metrics.js';
import { ModelTableCard } from './model-tables.js';
import { Overview } from './overview.js';
import { Privacy } from './privacy.js';
import { Settings } from './settings.js';
import { Sites } from './sites.js';
import { Verdict } from './verdict.js';

const CurveCard = ({ curve }: { readonly curve: Curve }) => (
  <Card title={curve.title}>
    <Chart chart={curve} />
  </Card>
);

/** A run of one round has figures, but no curves. */
function listCurves(report: FinalReport): Curve[] {
  const { baseline, history } = report;
  if (history.length < 2) return [];
  return buildCurves(report, baseline && { history: baseline.history, label: labelRuns(report, baseline).baseline });
}

function Report({ report }: { readonly report: FinalReport }) {
  const { name, note, warnings, writtenAt, modelTables, tables, timeline } = report;
  const curves = listCurves(report);
  const written = new Date(writtenAt).toLocaleString('en-GB', { dateStyle: 'long', timeStyle: 'short' });
  return (
    <Page title={name} banner={`Report of ${written}`}>
      <Overview report={report} />
      <Verdict report={report} />
      <Sites report={report} />
      <Settings report={report} />
      <Warnings warnings={{ ...warnings, listed: warnings.listed.filter(({ message }) => !note?.includes(message)) }} />
      {[...modelTables, ...(tables?.statistics ?? [])].map((table) => (
        <ModelTableCard table={table} />
      ))}
      <div class="columns">{curves.map((curve) => curve.topic !== 'cost' && <CurveCard curve={curve} />)}</div>
      <ScoreTables report={report} />
      <AllMetrics report={report} />
      <DataSummary report={report} />
      <Privacy report={report} />
      <div class="columns">
        {curves.map((curve) => curve.topic === 'cost' && <CurveCard curve={curve} />)}
        {timeline && timeline.lanes.length > 0 && <Timeline timeline={timeline} />}
      </div>
      <Refusals report={report} />
    </Page>
  );
}

mountPage(<Report report={readEmbeddedData<FinalReport>()} />);
