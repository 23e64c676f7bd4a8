import { collectDefaultMetrics, Gauge, Registry } from 'prom-client';
import type { JobAdmin } from '../rpc/admin-handlers.js';
import type { RunRouter } from '../rpc/run-router.js';

const HELP = {
  round: 'The last committed round of the running job.',
  rounds: 'The rounds that the running job asks for.',
  round_seconds: 'How long the last round took.',
  round_clients: 'Replies that the last round accepted.',
  round_refusals: 'Replies that the last round refused, up to 20.',
  round_bytes_down: 'Requests sent in the last round.',
  round_bytes_up: 'Replies accepted in the last round.',
  clients_present: 'Clients that are connected to the running job.',
  clients_working: 'Clients with an open assignment.',
};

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

  return async () => {
    const { jobs: jobStatuses } = await jobs.list();
    for (const staleGauge of [metricGauge, jobsGauge, ...runGauges.map(([, runGauge]) => runGauge)]) staleGauge.reset();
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
        round_bytes_down: last?.bytesDown,
        round_bytes_up: last?.bytesUp,
        clients_present: roster.present.length,
        clients_working: receiver.pendingClients.length,
      };
      for (const [key, runGauge] of runGauges) runGauge.set({ run: name }, values[key] ?? 0);
      for (const [key, value] of Object.entries(last?.metrics ?? {})) metricGauge.set({ run: name, name: key }, value);
    }
    return { type: registry.contentType, text: await registry.metrics() };
  };
}
