import type { ResolvedJob } from '../../domains/adapter.js';
import type { PreviewData } from '../../domains/node/adapter.js';
import { loadNodeAdapter } from '../../domains/node/index.js';
import { openEngine } from '../../kernels/node/open-engine.js';
import type { TransferEvent } from '../../shared/assets.js';
import { instantiateMethod, type MethodInstance } from '../instance.js';
import { createImportOptions } from './inputs.js';

/** A job's method, built only to be looked at. `standIn` says that no data was at hand to size the model by. */
export async function previewJob(
  resolved: ResolvedJob,
  { data, onTransfer }: { data: PreviewData; onTransfer?(event: TransferEvent): void },
): Promise<{ instance: MethodInstance; standIn: boolean; standInNote?: string }> {
  const adapter = await loadNodeAdapter(resolved.job);
  const options = createImportOptions(resolved, { onTransfer, openEngine: () => openEngine() });
  const { job, schema, assets, standIn = false, standInNote } = await adapter.importPreview(resolved, data, options);
  return { instance: instantiateMethod({ ...resolved, job }, schema, assets), standIn, standInNote };
}
