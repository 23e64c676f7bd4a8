import type { RunReport } from '../../federation/report.js';
import { mountPage, Page, readEmbeddedData } from '../components/page.js';
import { RunView } from '../run/run-view.js';

const report = readEmbeddedData<RunReport>();

mountPage(
  <Page title={report.name} banner="Report">
    <RunView report={report} />
  </Page>,
);
