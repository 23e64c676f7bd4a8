import type { Report } from '../shared/report.js';
import { Charts } from './charts.js';
import { curvesOf } from './curves.js';
import { element, fill } from './dom.js';
import { clients, heading, refusals, tiles, timeline } from './panels.js';

/** A run, as the dashboard and the report both show it. Returns the function that draws it. */
export function runView(parent: HTMLElement): (report: Report) => void {
  const charts = new Charts();
  const slots = {
    top: element('div', 'stack'),
    timeline: element('div'),
    clients: element('div'),
    refusals: element('div'),
  };
  const drawn = new Map<HTMLElement, string>();
  /** A part that has not changed is left alone, with its scrolling and its selected text. */
  const update = (slot: HTMLElement, ...parts: (HTMLElement | undefined)[]) => {
    const markup = parts.map((part) => part?.outerHTML).join();
    if (drawn.get(slot) !== markup) fill(slot, ...parts);
    drawn.set(slot, markup);
  };
  fill(parent, slots.top, charts.element, element('div', 'pair', slots.timeline, slots.clients), slots.refusals);
  return (report) => {
    update(slots.top, heading(report), tiles(report));
    charts.show(
      report.history.map(({ round }) => round),
      curvesOf(report),
    );
    update(slots.timeline, report.timeline?.lanes.length ? timeline(report.timeline) : undefined);
    update(slots.clients, clients(report));
    update(slots.refusals, refusals(report));
  };
}
