import { useEffect, useState } from 'preact/hooks';
import type { DashboardOverview } from '../../federation/dashboard.js';
import { type ConnectionStatus, followServer } from './connection.js';

/** The jobs that the reader has chosen. */
export interface JobSelection {
  readonly job?: string;
  readonly compare?: string;
}

function readSelection(): JobSelection {
  const query = new URLSearchParams(location.search);
  return { job: query.get('job') ?? undefined, compare: query.get('compare') ?? undefined };
}

const toQuery = ({ job, compare }: JobSelection) =>
  new URLSearchParams({ ...(job && { job }), ...(compare && { compare }) });

/** The selection lives in the address, so that a reload keeps it and the Back button undoes it. */
export function useSelection(): [JobSelection, (selection: JobSelection) => void] {
  const [selection, setSelection] = useState(readSelection);
  useEffect(() => {
    const listening = new AbortController();
    addEventListener('popstate', () => setSelection(readSelection()), listening);
    return () => listening.abort();
  }, []);
  function select(chosen: JobSelection): void {
    history.pushState(null, '', `?${toQuery(chosen)}`);
    setSelection(chosen);
  }
  return [selection, select];
}

/** The latest overview stays when the connection is lost. */
export function useOverview(token: string, selection: JobSelection) {
  const [received, setReceived] = useState<{ overview?: DashboardOverview; selection?: JobSelection }>({});
  const [connection, setConnection] = useState<ConnectionStatus>({ state: 'connecting' });
  useEffect(() => {
    const following = new AbortController();
    let shownJob = selection.job;
    const listeners = {
      onOverview(overview: DashboardOverview) {
        shownJob = overview.report?.name;
        setReceived({ overview, selection });
      },
      onConnection: setConnection,
    };
    const getQuery = () => toQuery({ ...selection, job: shownJob });
    void followServer({ token, connection, getQuery }, listeners, following.signal);
    return () => following.abort();
  }, [token, selection]);
  return { overview: received.overview, connection, isLoading: received.selection !== selection };
}
