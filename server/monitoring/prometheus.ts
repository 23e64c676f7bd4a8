import { Counter, collectDefaultMetrics, Gauge, Registry } from 'prom-client';
import type { JobAdmin } from '../rpc/admin-handlers.js';
import type { RunRouter } from '../rpc/run-router.js';
import type { Run } from '../run/run.js';

const HELP = {
  round: 'The last committed round of the running job.',
  rounds: 'The rounds that the running job asks for.',
  round_seconds: 'How long the last round took.',
  round_clients: 'Replies that the last round accepted.',
  round_refusals: 'Replies that the last round refused, up to 20.',
  round_sent_bytes: 'Requests sent in the last round.',
  round_received_bytes: 'Replies accepted in the last round.',
  round_bytes_down: 'Deprecated: use covey_round_sent_bytes.',
  round_bytes_up: 'Deprecated: use covey_round_received_bytes.',
  clients_present: 'Clients that are connected to the running job.',
  clients_working: 'Clients with an open assignment.',
};

/** Each counter's help, and its value over the whole run. */
const COUNTERS: Record<string, readonly [help: string, read: (run: Run) => number]> = {
  committed_rounds_total: ['Rounds committed.', ({ last }) => last?.round ?? 0],
  training_seconds_total: ['Time taken by committed rounds.', ({ totals }) => totals.seconds],
  accepted_replies_total: ['Replies accepted in committed rounds.', ({ totals }) => totals.clients],
  sent_bytes_total: ['Requests sent in committed rounds.', ({ totals }) => totals.bytesDown],
  received_bytes_total: ['Replies accepted in committed rounds, by size.', ({ totals }) => totals.bytesUp],
};

const JOB_STATES = ['queued', 'running', 'finished', 'failed', 'cancelled'];

/** Returns the function that gives one scrape. */
export function createScraper(router: RunRouter, jobs: JobAdmin) {
  const registry = new Registry();
  collectDefaultMetrics({ register: registry });
  const createGauge = (name: string, help: string, ...labelNames: string[]) =>
    new Gauge({ name: `covey_${name}`, help, labelNames, registers: [registry] });
  const runGauges = Object.entries(HELP).map(
    ([name, help]) => [name as keyof typeof HELP, createGauge(name, help, 'run')] as const,
  );
  const metricGauge = createGauge('metric', "The last round's metrics, such as accuracy and epsilon.", 'run', 'name');
  const jobsGauge = createGauge('jobs', 'Jobs by state.', 'state');
  const counters = Object.entries(COUNTERS).map(([name, [help, read]]) => ({
    counter: new Counter({ name: `covey_${name}`, help, labelNames: ['run'], registers: [registry] }),
    read,
  }));

  return async () => {
    const { jobs: jobStatuses } = await jobs.list();
    for (const { counter } of counters) counter.reset();
    for (const staleGauge of [metricGauge, jobsGauge, ...runGauges.map(([, runGauge]) => runGauge)]) staleGauge.reset();
    for (const state of JOB_STATES) jobsGauge.set({ state }, 0);
    for (const { state } of jobStatuses) jobsGauge.inc({ state });
    const { run } = router;
    if (run) {
      const { name, last, roster, receiver, job } = run;
      const values: Record<keyof typeof HELP, number | undefined> = {
        round: last?.round,
        rounds: job.rounds,
        round_seconds: last?.seconds,
        round_clients: last?.clients,
        round_refusals: last?.refusals?.length,
        round_sent_bytes: last?.bytesDown,
        round_received_bytes: last?.bytesUp,
        round_bytes_down: last?.bytesDown,
        round_bytes_up: last?.bytesUp,
        clients_present: roster.present.length,
        clients_working: receiver.pendingClients.length,
      };
      for (const { counter, read } of counters) counter.inc({ run: name }, read(run));
      for (const [key, runGauge] of runGauges) runGauge.set({ run: name }, values[key] ?? 0);
      for (const [key, value] of Object.entries(last?.metrics ?? {})) metricGauge.set({ run: name, name: key }, value);
    }
    return { type: registry.contentType, text: await registry.metrics() };
  };
}
