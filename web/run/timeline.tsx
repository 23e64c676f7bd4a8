import type { AssignmentSpan, RoundTimeline } from '../../federation/report.js';
import { Card } from '../components/card.js';
import { StatusPill } from '../components/status-pill.js';

/** The palette's other colours are too like those of a failure. */
const TASK_TONES = ['series-0', 'series-2', 'series-3', 'series-5'];
const FAILURE_TONES: Record<string, string> = { refused: 'bad', missed: 'warn' };

/** When each client of a round worked on each task. */
export function Timeline({ timeline: { round, seconds, lanes, cohort } }: { readonly timeline: RoundTimeline }) {
  const spans = lanes.flatMap((lane) => lane.spans);
  const tasks = [...new Set(spans.map(({ task }) => task))];
  const getLabel = ({ task, outcome }: AssignmentSpan) => (outcome in FAILURE_TONES ? outcome : task);
  const getTone = ({ task, outcome }: AssignmentSpan) =>
    FAILURE_TONES[outcome] ?? TASK_TONES[tasks.indexOf(task) % TASK_TONES.length];
  const legend = new Map(spans.map((span) => [getLabel(span), getTone(span)]));
  const toPercent = (time: number) => `${(100 * time) / (seconds || 1)}%`;
  return (
    <Card
      title={`Timeline of round ${round}`}
      aside={`${seconds.toFixed(2)} s${cohort > lanes.length ? `, the slowest ${lanes.length} of ${cohort}` : ''}`}
    >
      <div class="timeline">
        {lanes.map((lane) => (
          <>
            <div>
              {lane.client} {lane.straggler && <StatusPill state="straggler" />}
            </div>
            <div class="track">
              {lane.spans.map((span) => (
                <span
                  class={`${getTone(span)} ${span.outcome}`}
                  style={{ left: toPercent(span.start), width: toPercent(span.end - span.start) }}
                  title={`${span.task}: ${span.outcome}, ${(span.end - span.start).toFixed(2)} s`}
                />
              ))}
            </div>
          </>
        ))}
      </div>
      <ul class="legend">
        {[...legend].map(([label, tone]) => (
          <li>
            <i class={`swatch ${tone}`} />
            {label}
          </li>
        ))}
      </ul>
    </Card>
  );
}
