import type { FolderLike } from '../../client/sdk/types.js';
import type { JobPreview } from '../../federation/invitation-preview.js';
import { onAbort } from '../../shared/async/abort.js';
import { CoveyError, unpackError } from '../../shared/errors.js';
import type { ChosenData } from './visit-store.js';

/** A picked folder's own name begins each file's `webkitRelativePath`. Files that were picked one by one have none. */
export function toFolder(files: readonly File[]): FolderLike {
  const [name] = files[0].webkitRelativePath.split('/');
  return {
    name: name || 'your selection',
    files: files.map((file) => ({ path: file.webkitRelativePath.slice(name.length + 1) || file.name, content: file })),
  };
}

/** Runs file-check.ts in a worker of its own. */
export function checkInWorker(data: ChosenData, job: JobPreview, signal: AbortSignal): Promise<string[]> {
  const worker = new Worker('/assets/check-worker.js', { type: 'module' });
  return new Promise<string[]>((resolve, reject) => {
    onAbort(signal, () => reject(signal.reason));
    worker.addEventListener('message', ({ data: { warnings, error } }) =>
      error ? reject(unpackError(error)) : resolve(warnings),
    );
    worker.addEventListener('error', (event) => {
      event.preventDefault();
      reject(new CoveyError('failed', "The page's worker could not be loaded."));
    });
    worker.postMessage({ data, job });
  }).finally(() => worker.terminate());
}
