import type { DashboardOverview, JobView } from '../../federation/dashboard.js';
import { thinHistory } from '../../federation/history.js';
import { sleep } from '../../shared/async/abort.js';

/** The server writes each second, so this much silence means that it hangs, or that the network does. */
const MAX_SILENCE_MS = 5000;
/** A connection can die without a sign, so a silent one is replaced after this long. */
const RECONNECT_MS = 30_000;
const RETRY_MS = 1000;

export interface ConnectionStatus {
  /** A `silent` server takes connections and sends nothing. A `stopped` one said that it was shutting down. */
  readonly state: 'connecting' | 'live' | 'silent' | 'unreachable' | 'stopped' | 'unauthorized';
  readonly lastHeardAt?: Date;
}

interface Listeners {
  onOverview(overview: DashboardOverview): void;
  /** Called at every sign of life too. */
  onConnection(connection: ConnectionStatus): void;
}

/** Yields each server-sent event. `EventSource` would do this, but cannot send a token. */
async function* readEvents(response: Response): AsyncGenerator<string> {
  const reader = (response.body as ReadableStream).pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = '';
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const events = (unfinished + chunk.value).split('\n\n');
    unfinished = events.pop() as string;
    yield* events;
  }
}

const addEarlierRounds = (view: JobView | undefined, earlier: JobView | undefined) =>
  view && view.runId === earlier?.runId
    ? { ...view, history: thinHistory([...earlier.history, ...view.history]) }
    : view;

/** Yields the whole overview at each change, and nothing for each sign of life without one. */
async function* readOverviews(response: Response): AsyncGenerator<DashboardOverview | undefined> {
  let overview: DashboardOverview | undefined;
  for await (const event of readEvents(response)) {
    if (!event.startsWith('data: ')) {
      yield undefined;
      continue;
    }
    const update: DashboardOverview = JSON.parse(event.slice('data: '.length));
    const report = addEarlierRounds(update.report, overview?.report);
    overview = { ...update, report, compared: addEarlierRounds(update.compared, overview?.compared) };
    yield overview;
  }
}

/** Follows the server until `signal` aborts or the token is refused. It connects again whenever the server has gone. */
export async function followServer(
  request: { readonly token: string; readonly connection: ConnectionStatus; getQuery(): URLSearchParams },
  { onOverview, onConnection }: Listeners,
  signal: AbortSignal,
): Promise<void> {
  let { connection } = request;
  let silenceTimers: ReturnType<typeof setTimeout>[] = [];

  function setState(state: ConnectionStatus['state'], lastHeardAt = connection.lastHeardAt): void {
    connection = { state, lastHeardAt };
    if (!signal.aborted) onConnection(connection);
  }

  function setTrouble(state: 'silent' | 'unreachable'): void {
    if (connection.state !== 'stopped') setState(state);
  }

  function restartSilenceTimers(attempt: AbortController): void {
    silenceTimers.forEach(clearTimeout);
    silenceTimers = [
      setTimeout(() => setTrouble('silent'), MAX_SILENCE_MS),
      setTimeout(() => attempt.abort(), RECONNECT_MS),
    ];
  }

  async function listen(attempt: AbortController): Promise<void> {
    restartSilenceTimers(attempt);
    const response = await fetch(`updates?${request.getQuery()}`, {
      headers: { authorization: `Bearer ${request.token}` },
      cache: 'no-store',
      signal: AbortSignal.any([signal, attempt.signal]),
    });
    if (response.status === 401) setState('unauthorized');
    if (!response.ok) return;
    for await (const overview of readOverviews(response)) {
      restartSilenceTimers(attempt);
      if (overview) onOverview(overview);
      setState(overview?.isLast ? 'stopped' : 'live', new Date());
    }
  }

  while (!signal.aborted) {
    const attempt = new AbortController();
    const { lastHeardAt } = connection;
    await listen(attempt).catch(() => {});
    silenceTimers.forEach(clearTimeout);
    if (connection.state === 'unauthorized') return;
    // A proxy may end a stream that worked, so only an attempt that brought nothing means trouble.
    if (connection.lastHeardAt === lastHeardAt && !attempt.signal.aborted) setTrouble('unreachable');
    await sleep(RETRY_MS, signal);
  }
}
