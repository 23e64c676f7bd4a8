import type { RunWarnings } from '../../federation/final-report.js';
import { pluralize } from '../../shared/format.js';
import { Card } from '../components/card.js';
import { Notice } from '../components/notice.js';

/** Any more are folded away, so that they do not bury the rest of the page. */
const MAX_UNFOLDED = 5;

export function Warnings({ warnings: { listed, droppedCount } }: { readonly warnings: RunWarnings }) {
  if (listed.length === 0) return null;
  const notices = listed.map(({ round, message }) => (
    <Notice key={message} tone="warn">
      {round > 1 && <b>Round {round}: </b>}
      {message}
    </Notice>
  ));
  return (
    <Card title="Warnings" aside={pluralize(listed.length + droppedCount, 'warning')}>
      <div class="stack tight">{notices.slice(0, MAX_UNFOLDED)}</div>
      {notices.length > MAX_UNFOLDED && (
        <details>
          <summary>{pluralize(notices.length - MAX_UNFOLDED, 'more warning')}</summary>
          <div class="stack tight">
            {notices.slice(MAX_UNFOLDED)}
            {droppedCount > 0 && <p class="muted">Another {droppedCount} are only in the server's log.</p>}
          </div>
        </details>
      )}
    </Card>
  );
}
