import type { RunReport } from '../federation/report.js';
import { byId } from './dom.js';
import { createRunView } from './run-view.js';

const report: RunReport = JSON.parse(byId('data').textContent ?? '');
document.title = `${report.name} · Covey`;
createRunView(byId('run'))(report);
