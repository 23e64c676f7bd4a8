import type { AssignmentSpan, Refusal, RoundTimeline } from '../../federation/report.js';
import { median, total } from '../../shared/math.js';
import { compareNames } from '../../shared/objects.js';
import type { Clock } from '../clock.js';

/** A timeline has one lane for each client, and shows only the slowest. */
const MAX_LANES = 24;
const MAX_REFUSALS = 20;
/** A straggler takes this many times as long as the typical client, and at least this much longer. */
const STRAGGLER = { factor: 2, seconds: 0.5 };

interface TimedSpan {
  readonly task: string;
  readonly startMs: number;
  endMs?: number;
  outcome: AssignmentSpan['outcome'];
}

interface ClientWork {
  readonly client: string;
  readonly spans: readonly TimedSpan[];
  readonly busySeconds: number;
}

/** Records, for the dashboard and the report, who was asked what in the open round and how long they took. */
export class TimelineRecorder {
  /** By client. */
  readonly #spans = new Map<string, TimedSpan[]>();
  #refusals: Refusal[] = [];
  #openRound: { round: number; startMs: number } | undefined;
  #lastTypicalSeconds = 0;
  #stoppedAtMs: number | undefined;

  constructor(private readonly clock: Clock) {}

  get refusals(): readonly Refusal[] | undefined {
    return this.#refusals.length ? this.#refusals : undefined;
  }

  openRound(round: number): void {
    this.#openRound = { round, startMs: this.clock.nowMs() };
  }

  beginSpan(client: string, task: string): void {
    const spans = this.#spans.get(client) ?? [];
    spans.push({ task, startMs: this.clock.nowMs(), outcome: 'open' });
    this.#spans.set(client, spans);
  }

  endSpan(client: string, outcome: AssignmentSpan['outcome'], reason = ''): void {
    const span = this.#spans.get(client)?.at(-1);
    if (!span) return;
    span.endMs = this.clock.nowMs();
    span.outcome = outcome;
    if (outcome === 'refused' && this.#refusals.length < MAX_REFUSALS)
      this.#refusals.push({ client, task: span.task, reason });
  }

  /** A round that the run's end leaves open gets no longer. */
  stop(): void {
    this.#stoppedAtMs = this.clock.nowMs();
  }

  /** The open round so far, or nothing between rounds. */
  get snapshot(): RoundTimeline | undefined {
    if (!this.#openRound) return undefined;
    const { round, startMs: roundStartMs } = this.#openRound;
    const nowMs = this.#stoppedAtMs ?? this.clock.nowMs();
    const toSeconds = (atMs: number) => Math.round(Math.max(0, atMs - roundStartMs)) / 1000;
    const clients = this.#listWork(nowMs);
    const typicalSeconds = this.#findTypicalSeconds(clients) ?? Infinity;
    const stragglerSeconds = Math.max(STRAGGLER.factor * typicalSeconds, typicalSeconds + STRAGGLER.seconds);
    const slowest = clients.toSorted((a, b) => b.busySeconds - a.busySeconds).slice(0, MAX_LANES);
    const lanes = slowest.map(({ client, spans, busySeconds }) => ({
      client,
      straggler: busySeconds > stragglerSeconds,
      spans: spans.map(({ task, startMs, endMs = nowMs, outcome }) => ({
        task,
        start: toSeconds(startMs),
        end: toSeconds(endMs),
        outcome,
      })),
    }));
    return {
      round,
      seconds: toSeconds(nowMs),
      cohort: clients.length,
      lanes: lanes.sort((a, b) => compareNames(a.client, b.client)),
    };
  }

  /** Returns the round's timeline. Spans that are still open, those of buffered assignments, go on into the next round. */
  closeRound(): RoundTimeline | undefined {
    const timeline = this.snapshot;
    this.#lastTypicalSeconds = this.#findTypicalSeconds(this.#listWork(this.clock.nowMs())) ?? 0;
    for (const [client, spans] of this.#spans) {
      if (spans.at(-1)?.outcome === 'open') this.#spans.set(client, spans.slice(-1));
      else this.#spans.delete(client);
    }
    this.#openRound = undefined;
    this.#refusals = [];
    return timeline;
  }

  #listWork(nowMs: number): ClientWork[] {
    return [...this.#spans].map(([client, spans]) => ({
      client,
      spans,
      busySeconds: total(spans.map(({ startMs, endMs = nowMs }) => endMs - startMs)) / 1000,
    }));
  }

  /**
   * The median time of the clients that have answered, since frozen ones would otherwise set the standard once they were
   * most. The first few to answer are the fastest, so until half have, it is no less than that of the last round.
   */
  #findTypicalSeconds(clients: readonly ClientWork[]): number | undefined {
    const answered = clients.filter(({ spans }) => spans.at(-1)?.outcome === 'accepted');
    if (answered.length === 0) return undefined;
    // Negating gives the lower median, so that the slower of just two clients can count as a straggler.
    const seconds = -median(answered.map(({ busySeconds }) => -busySeconds));
    return 2 * answered.length < clients.length ? Math.max(seconds, this.#lastTypicalSeconds) : seconds;
  }
}
