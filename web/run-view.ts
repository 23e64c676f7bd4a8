import type { RunReport } from '../federation/report.js';
import { buildChartData } from './chart-data.js';
import { Charts } from './charts.js';
import { element, setChildren } from './dom.js';
import {
  renderClients,
  renderHeading,
  renderRefusals,
  renderScoreTables,
  renderTiles,
  renderTimeline,
} from './panels.js';

/** The view of a run that the dashboard and report.html share. Returns the function that redraws it. */
export function createRunView(parent: HTMLElement): (report: RunReport) => void {
  const charts = new Charts();
  const slots = {
    top: element('div', 'stack'),
    scores: element('div', 'stack'),
    timeline: element('div'),
    clients: element('div'),
    refusals: element('div'),
  };
  const lastMarkup = new Map<HTMLElement, string>();
  /** An unchanged panel is not replaced, so that it keeps its scroll position and text selection. */
  const update = (slot: HTMLElement, ...parts: (HTMLElement | undefined)[]) => {
    const markup = parts.map((part) => part?.outerHTML).join();
    if (lastMarkup.get(slot) !== markup) setChildren(slot, ...parts);
    lastMarkup.set(slot, markup);
  };
  setChildren(
    parent,
    slots.top,
    charts.element,
    slots.scores,
    element('div', 'pair', slots.timeline, slots.clients),
    slots.refusals,
  );
  return (report) => {
    update(slots.top, renderHeading(report), renderTiles(report));
    charts.show(
      report.history.map(({ round }) => round),
      buildChartData(report),
    );
    update(slots.scores, renderScoreTables(report));
    update(slots.timeline, report.timeline?.lanes.length ? renderTimeline(report.timeline) : undefined);
    update(slots.clients, renderClients(report));
    update(slots.refusals, renderRefusals(report));
  };
}
