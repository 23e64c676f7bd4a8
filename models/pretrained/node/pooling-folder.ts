import { isRecord } from '../../../shared/objects.js';

/** The folder of the Pooling module in a `modules.json` of sentence-transformers. It never leads out of the checkpoint. */
export function findPoolingFolder(modules: unknown): string | undefined {
  const listed = Array.isArray(modules) ? modules.filter(isRecord) : [];
  const path = listed.find(({ type }) => String(type).endsWith('.Pooling'))?.path;
  return typeof path === 'string' && /^\w+$/.test(path) ? path : undefined;
}
