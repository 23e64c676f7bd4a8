import type { ClientReport, Sent, TaskProgress, Welcome } from '../../protos/messages.js';
import { sleep } from '../../shared/async/abort.js';
import { Mutex } from '../../shared/async/mutex.js';
import { type Transport, withTimeout } from '../transport/transport.js';

const TIMEOUT_INTERVALS = 4;

/** What a heartbeat carries. */
interface HeartbeatSource {
  buildReport(): Promise<ClientReport | undefined>;
  listProgress(): Sent<TaskProgress>[];
}

/** Keeps one session alive, and the server's copy of the client's report up to date. */
export class HeartbeatSender {
  /** Reports must arrive in order. */
  readonly #mutex = new Mutex();
  #sentJson: string | undefined;

  constructor(
    private readonly transport: Transport,
    private readonly welcome: Welcome,
    private readonly source: HeartbeatSource,
    joinedWith: ClientReport | null,
  ) {
    this.#sentJson = JSON.stringify(joinedWith ?? undefined);
  }

  /** Rejects when a heartbeat fails. */
  async sendUntil(signal: AbortSignal): Promise<void> {
    await sleep(this.welcome.heartbeatMs, signal);
    while (!signal.aborted) {
      await this.#send({ onlyIfChanged: false });
      await sleep(this.welcome.heartbeatMs, signal);
    }
  }

  sendChangedReport(): Promise<void> {
    return this.#send({ onlyIfChanged: true });
  }

  #send({ onlyIfChanged }: { onlyIfChanged: boolean }): Promise<void> {
    const { transport } = this;
    const { sessionId, heartbeatMs } = this.welcome;
    return this.#mutex.runExclusive(async () => {
      const report = await this.source.buildReport();
      const json = JSON.stringify(report);
      const hasChanged = json !== this.#sentJson;
      if (onlyIfChanged && !hasChanged) return;
      const progress = this.source.listProgress();
      const heartbeat = transport.heartbeat({ sessionId, report: hasChanged ? report : undefined, progress });
      await withTimeout(transport, TIMEOUT_INTERVALS * heartbeatMs, heartbeat);
      this.#sentJson = json;
    });
  }
}
