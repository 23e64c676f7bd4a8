import { Notice } from '../components/notice.js';
import type { ConnectionStatus } from './connection.js';

export function ConnectionNotice({ connection: { state, lastHeardAt } }: { readonly connection: ConnectionStatus }) {
  const time = lastHeardAt?.toLocaleTimeString();
  const staleness = time ? `This page shows how things stood at ${time}, and keeps trying.` : 'This page keeps trying.';
  switch (state) {
    case 'silent':
      return (
        <Notice tone="warn" title="The server is not responding">
          It may hang or be overloaded, or the network may be down. {staleness}
        </Notice>
      );
    case 'unreachable':
      return (
        <Notice tone="bad" title="The server cannot be reached">
          It may have been stopped, or the network may be down. {staleness}
        </Notice>
      );
    case 'stopped':
      return (
        <Notice title={`The server shut down at ${time}`}>
          This page shows its final state, and cannot be reloaded until the server is started again.
        </Notice>
      );
    case 'unauthorized':
      return (
        <Notice tone="bad" title="This link does not open the dashboard">
          Run <code>covey dashboard</code> on the server, and open the whole link that it prints.
        </Notice>
      );
    default:
      return null;
  }
}
