import type { AssignmentSpan, Refusal, RoundTimeline } from '../../federation/report.js';
import { median, total } from '../../shared/math.js';
import { compareNames } from '../../shared/objects.js';

const MAX_LANES = 24;
const MAX_REFUSALS = 20;
/** A straggler takes this many times as long as the median client, and at least this much longer. */
const STRAGGLER = { factor: 2, seconds: 0.5 };

interface TimedSpan {
  readonly task: string;
  readonly startMs: number;
  endMs?: number;
  outcome: AssignmentSpan['outcome'];
}

/** Who was asked what in the open round, and how long they took. */
export class TimelineRecorder {
  readonly #lanes = new Map<string, TimedSpan[]>();
  #refusals: Refusal[] = [];
  #opened: { round: number; ms: number } | undefined;

  get refusals(): readonly Refusal[] | undefined {
    return this.#refusals.length ? this.#refusals : undefined;
  }

  open(round: number): void {
    this.#opened = { round, ms: performance.now() };
  }

  begin(client: string, task: string): void {
    this.#lanes.set(client, [
      ...(this.#lanes.get(client) ?? []),
      { task, startMs: performance.now(), outcome: 'open' },
    ]);
  }

  end(client: string, outcome: AssignmentSpan['outcome'], reason = ''): void {
    const span = this.#lanes.get(client)?.at(-1);
    if (!span) return;
    span.endMs = performance.now();
    span.outcome = outcome;
    if (outcome === 'refused' && this.#refusals.length < MAX_REFUSALS)
      this.#refusals.push({ client, task: span.task, reason });
  }

  /** Nothing between rounds. */
  get snapshot(): RoundTimeline | undefined {
    if (!this.#opened) return undefined;
    const { round, ms } = this.#opened;
    const nowMs = performance.now();
    const toSeconds = (atMs: number) => Math.round(Math.max(0, atMs - ms)) / 1000;
    const busy = [...this.#lanes].map(([client, timed]) => ({
      client,
      timed,
      taken: total(timed.map(({ startMs, endMs = nowMs }) => endMs - startMs)) / 1000,
    }));
    // Of two clients, the quicker sets the measure.
    const medianSeconds = -median(busy.map(({ taken }) => -taken));
    const lanes = busy
      .sort((a, b) => b.taken - a.taken)
      .slice(0, MAX_LANES)
      .map(({ client, timed, taken }) => ({
        client,
        straggler: taken > Math.max(STRAGGLER.factor * medianSeconds, medianSeconds + STRAGGLER.seconds),
        spans: timed.map(({ task, startMs, endMs = nowMs, outcome }) => ({
          task,
          start: toSeconds(startMs),
          end: toSeconds(endMs),
          outcome,
        })),
      }));
    return {
      round,
      seconds: toSeconds(nowMs),
      cohort: busy.length,
      lanes: lanes.sort((a, b) => compareNames(a.client, b.client)),
    };
  }

  /** Buffered assignments go on into the next round. */
  close(): RoundTimeline | undefined {
    const closed = this.snapshot;
    for (const [client, spans] of this.#lanes) {
      if (spans.at(-1)?.outcome === 'open') this.#lanes.set(client, spans.slice(-1));
      else this.#lanes.delete(client);
    }
    this.#opened = undefined;
    this.#refusals = [];
    return closed;
  }
}
