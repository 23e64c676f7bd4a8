import type { RunReport } from '../../federation/report.js';
import { Card } from '../components/card.js';
import { Chart } from '../components/chart.js';
import { Clients } from './clients.js';
import { buildCurves } from './curves.js';
import { Heading } from './heading.js';
import { Refusals } from './refusals.js';
import { RunFigures } from './run-figures.js';
import { ScoreTables } from './score-tables.js';
import { Timeline } from './timeline.js';

/** The view of a run that the dashboard and report.html share. */
export const RunView = ({ report }: { readonly report: RunReport }) => (
  <>
    <Heading report={report} />
    <RunFigures report={report} />
    <div class="columns">
      {buildCurves(report).map((chart) => (
        <Card key={chart.title} title={chart.title}>
          <Chart chart={chart} />
        </Card>
      ))}
    </div>
    <ScoreTables report={report} />
    <div class="columns">
      {report.timeline && report.timeline.lanes.length > 0 && <Timeline timeline={report.timeline} />}
      <Clients report={report} />
    </div>
    <Refusals report={report} />
  </>
);
