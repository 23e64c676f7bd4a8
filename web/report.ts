import type { Report } from '../shared/report.js';
import { byId } from './dom.js';
import { runView } from './run-view.js';

const report: Report = JSON.parse(byId('data').textContent ?? '');
document.title = `${report.name} · Covey`;
runView(byId('run'))(report);
