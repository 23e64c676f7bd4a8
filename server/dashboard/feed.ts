import type { ServerResponse } from 'node:http';
import { finished } from 'node:stream/promises';
import type { DashboardOverview, JobView } from '../../federation/dashboard.js';
import { sleep } from '../../shared/async/abort.js';
import { buildOverview, type DashboardSources, type JobSelection } from './overview.js';

const UPDATE_MS = 1000;
/** How long a server that shuts down waits for its pages to take their last update. */
const MAX_CLOSE_MS = 2000;

const STREAM_HEADERS = {
  'content-type': 'text/event-stream',
  'cache-control': 'no-store',
  // nginx would otherwise hold the events back.
  'x-accel-buffering': 'no',
};

/** The last round that a page has of a run. */
type Position = Pick<JobView, 'runId' | 'round'>;

const omitKnownRounds = (view: JobView | undefined, known: Position | undefined) =>
  view && view.runId === known?.runId
    ? { ...view, history: view.history.filter(({ round }) => round > known.round) }
    : view;

const parseSelection = (query: URLSearchParams): JobSelection => ({
  job: query.get('job') ?? undefined,
  compare: query.get('compare') ?? undefined,
});

/**
 * Keeps the open dashboards up to date. A server with one job exits when that ends, often between two polls of a page, so
 * it pushes its updates, and sends a last one before it closes its port.
 */
export class DashboardFeed {
  readonly #streams = new Set<Promise<void>>();
  readonly #closing = new AbortController();

  constructor(private readonly sources: DashboardSources) {}

  /** One overview. A caller that has earlier rounds of a `run` gets only those `after` them. */
  async read(query: URLSearchParams): Promise<DashboardOverview> {
    const overview = await buildOverview(this.sources, parseSelection(query));
    const known = { runId: query.get('run') ?? '', round: Number(query.get('after')) || 0 };
    return { ...overview, report: omitKnownRounds(overview.report, known) };
  }

  /** Sends an overview each second, as server-sent events. Each has only the rounds that the earlier ones lack. */
  async stream(query: URLSearchParams, response: ServerResponse): Promise<void> {
    const stream = this.#sendUpdates(parseSelection(query), response);
    this.#streams.add(stream);
    await stream.finally(() => this.#streams.delete(stream));
  }

  async close(): Promise<void> {
    this.#closing.abort();
    const closed = new AbortController();
    await Promise.race([Promise.allSettled(this.#streams), sleep(MAX_CLOSE_MS, closed.signal)]);
    closed.abort();
  }

  async #sendUpdates({ job, compare }: JobSelection, response: ServerResponse): Promise<void> {
    let sent: DashboardOverview | undefined;
    let sentJson = '';
    const sendUpdate = async (isLast: boolean) => {
      // A page stays on the job that it first showed, so that the next job does not hide its end.
      const overview = await buildOverview(this.sources, { job: sent?.report?.name ?? job, compare }, { isLast });
      const json = JSON.stringify({
        ...overview,
        report: omitKnownRounds(overview.report, sent?.report),
        compared: omitKnownRounds(overview.compared, sent?.compared),
      });
      if (!response.headersSent) response.writeHead(200, STREAM_HEADERS);
      // A comment shows that the server is alive, and has nothing new.
      response.write(json === sentJson ? ':\n\n' : `data: ${json}\n\n`);
      sent = overview;
      sentJson = json;
    };

    const { signal } = this.#closing;
    while (!signal.aborted) {
      if (response.destroyed) return;
      if (!response.writableNeedDrain) await sendUpdate(false);
      await sleep(UPDATE_MS, signal);
    }
    await sendUpdate(true);
    await finished(response.end());
  }
}
