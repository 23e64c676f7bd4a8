import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { Card } from '../../components/card.js';
import { Notice } from '../../components/notice.js';
import { Value, type ViewProps } from './parts.js';
import { useAction } from './use-action.js';

/** What the page has stored in this browser, and the way to delete it. */
export function StorageCard({
  state: { visit, model, hasKey, hasDataCopy, worksOffline, stage },
  controller,
}: ViewProps) {
  const [isAsking, setAsking] = useState<boolean | undefined>(undefined);
  const { run, feedback } = useAction('Not everything could be deleted');
  const safeButton = useRef<HTMLButtonElement>(null);
  useLayoutEffect(() => {
    if (isAsking !== undefined) safeButton.current?.focus();
  }, [isAsking]);
  return (
    <Card title="Stored in this browser">
      <ul class="items">
        {hasDataCopy && visit && (
          <li>
            A copy of <Value>{visit.dataName}</Value>, until the run ends or you leave.
          </li>
        )}
        {model && <li>The model.</li>}
        {visit && <li>Your choices and scores, the name of your data, and what training has worked out from it.</li>}
        {hasKey && <li>A key, by which the server knows this browser.</li>}
        {worksOffline && <li>This page itself.</li>}
      </ul>
      {isAsking && (
        <Notice tone="warn" title="Delete all of this?">
          {stage.name === 'training' && 'Training stops. '}
          {model && 'Download the model first if you want to keep it. '}
          To take part again, you may need a new link.
        </Notice>
      )}
      <div class="row">
        <button type="button" ref={safeButton} onClick={() => setAsking(!isAsking)}>
          {isAsking ? 'Keep it' : 'Delete all of it'}
        </button>
        {isAsking && (
          <button type="button" class="danger" onClick={() => run(() => controller.deleteEverything())}>
            Yes, delete
          </button>
        )}
      </div>
      <div role="status">{feedback}</div>
    </Card>
  );
}
