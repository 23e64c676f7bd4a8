import { collectDefaultMetrics, Gauge, Registry } from 'prom-client';
import type { Jobs } from '../admin.js';
import type { Reception } from '../reception.js';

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
export function scraper(reception: Reception, jobs: Jobs) {
  const registry = new Registry();
  collectDefaultMetrics({ register: registry });
  const gauge = (name: string, help: string, ...labelNames: string[]) =>
    new Gauge({ name: `covey_${name}`, help, labelNames, registers: [registry] });
  const ofRun = Object.entries(HELP).map(
    ([name, help]) => [name as keyof typeof HELP, gauge(name, help, 'run')] as const,
  );
  const metric = gauge('metric', "The last round's metrics, such as accuracy and epsilon.", 'run', 'name');
  const queue = gauge('jobs', 'Jobs by state.', 'state');

  return async () => {
    const { jobs: lines } = await jobs.list();
    for (const each of [metric, queue, ...ofRun.map(([, one]) => one)]) each.reset();
    for (const { state } of lines) queue.inc({ state });
    const { run } = reception;
    if (run) {
      const { name, last, roster, inbox, options } = run;
      const values: Record<keyof typeof HELP, number | undefined> = {
        round: last?.round,
        rounds: options.checked.job.rounds,
        round_seconds: last?.seconds,
        round_clients: last?.clients,
        round_refusals: last?.refusals?.length,
        round_bytes_down: last?.bytesDown,
        round_bytes_up: last?.bytesUp,
        clients_present: roster.present.length,
        clients_working: inbox.pending.length,
      };
      for (const [key, each] of ofRun) each.set({ run: name }, values[key] ?? 0);
      for (const [key, value] of Object.entries(last?.metrics ?? {})) metric.set({ run: name, name: key }, value);
    }
    return { type: registry.contentType, text: await registry.metrics() };
  };
}
