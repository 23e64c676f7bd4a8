import type { Metrics, RoundTables } from '../../federation/contract.js';
import { thinHistory } from '../../federation/history.js';
import type { RoundSummary } from '../../federation/report.js';
import type { RunStore } from '../storage/store-interfaces.js';

/** An endless run may see any number of clients, so it keeps the metrics of the latest only. */
const MAX_CLIENTS = 10_000;

/** What a page shows of a run's committed rounds. Each round is read from the store once. */
export class RoundLog {
  /** Thinned, and without their tables. */
  rounds: readonly RoundSummary[] = [];
  /** Of the last round that has any. */
  tables: RoundTables | undefined;
  /** The latest value of each client's metrics, since not every round draws every client, or scores it. */
  readonly clientMetrics = new Map<string, Metrics>();

  get lastRound(): number {
    return this.rounds.at(-1)?.round ?? 0;
  }

  async catchUp(store: RunStore): Promise<this> {
    const read = await store.history(this.lastRound);
    // Another call may have added some of them meanwhile.
    const added = read.filter(({ round }) => round > this.lastRound);
    for (const { tables, clientMetrics } of added) {
      this.tables = tables ?? this.tables;
      for (const [client, metrics] of Object.entries(clientMetrics)) this.#updateClient(client, metrics);
    }
    this.rounds = thinHistory([...this.rounds, ...added.map(({ tables: _, ...round }) => round)]);
    return this;
  }

  #updateClient(client: string, metrics: Metrics): void {
    const earlier = this.clientMetrics.get(client);
    this.clientMetrics.delete(client);
    this.clientMetrics.set(client, { ...earlier, ...metrics });
    if (this.clientMetrics.size > MAX_CLIENTS)
      this.clientMetrics.delete(this.clientMetrics.keys().next().value as string);
  }
}
