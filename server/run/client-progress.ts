import type { JobStatus, TaskProgress } from '../../protos/messages.js';
import type { ServerEvent } from '../events.js';
import type { ReplyReceiver } from '../rounds/reply-receiver.js';

/** How far clients say that they have got with their open assignments. It is only shown, and decides nothing. */
export class ClientProgress {
  /** By client. */
  readonly #latest = new Map<string, TaskProgress>();

  constructor(
    private readonly receiver: Pick<ReplyReceiver, 'getAssignment'>,
    private readonly emit: (event: ServerEvent) => void,
  ) {}

  /** Takes what a session's heartbeat says. A session speaks only for its own `clients`. */
  update(clients: readonly string[], reports: readonly TaskProgress[]): void {
    if (reports.length === 0) return;
    this.#forgetAnswered();
    for (const report of reports) {
      const { clientId: client, step, steps, loss, computingFeatures } = report;
      const assignment = this.#findAssignment(report);
      if (!assignment || !clients.includes(client) || step < 1 || step > steps) continue;
      if (step === this.#latest.get(client)?.step) continue;
      this.#latest.set(client, report);
      const { round, task } = assignment;
      this.emit({ event: 'progress', round, task, client, step, steps, loss, computingFeatures });
    }
  }

  list(): JobStatus['progress'] {
    this.#forgetAnswered();
    return [...this.#latest].map(([client, { step, steps, computingFeatures }]) => ({
      client,
      step,
      steps,
      computingFeatures,
    }));
  }

  #findAssignment({ clientId, assignmentId }: TaskProgress) {
    const assignment = this.receiver.getAssignment(clientId);
    return assignment?.id === assignmentId ? assignment : undefined;
  }

  #forgetAnswered(): void {
    for (const [client, report] of this.#latest) if (!this.#findAssignment(report)) this.#latest.delete(client);
  }
}
