import { dataSchema } from '../../datasets/schema.js';
import { getJobAdapter, getModelAdapter } from '../../domains/index.js';
import type { Job } from '../../federation/job.js';
import { selectGroupWeights } from '../../jobs/build-model-files.js';
import { instantiateMethod, type MethodInstance } from '../../jobs/instance.js';
import type { GetJobResponse, GetModelResponse } from '../../protos/messages.js';
import { sha256 } from '../../shared/digest.js';
import { CoveyError } from '../../shared/errors.js';
import { concatBytes } from '../../shared/tensor/safetensors.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import type { AssetSource } from '../state/assets.js';
import { PayloadTransfers } from '../transport/transfers.js';
import { NotFoundError, type Transport, withTimeout } from '../transport/transport.js';
import { type JobSetupOptions, resolveOffer } from './job-setup.js';

/** No heartbeat watches this connection, so each message has a time limit. */
const MESSAGE_TIMEOUT_MS = 120_000;

/** The shared model of a run's last committed round. */
export interface DownloadedModel {
  readonly runId: string;
  readonly round: number;
  readonly instance: MethodInstance;
  readonly group?: string;
  readonly weights: Tensors;
}

export type ModelDownloadOptions = Pick<JobSetupOptions, 'plugins'> & Omit<AssetSource, 'chunks'>;

async function receiveMessages(transport: Transport, runId: string): Promise<GetModelResponse[]> {
  const stream = transport.getModel({ runId })[Symbol.asyncIterator]();
  const messages = [];
  while (true) {
    const { done, value } = await withTimeout(transport, MESSAGE_TIMEOUT_MS, stream.next());
    if (done) return messages;
    messages.push(value);
  }
}

/** Resolves with nothing if the server has no such model for this site. Nothing about the site's data is sent. */
export async function downloadModel(
  transport: Transport,
  runId: string,
  options: ModelDownloadOptions & { chooseGroup(job: Job): string | undefined },
): Promise<DownloadedModel | undefined> {
  try {
    const [{ job: offer, schemaJson, round, digest }, ...rest] = await receiveMessages(transport, runId);
    const bytes = concatBytes(rest.map(({ chunk }) => chunk));
    if ((await sha256(bytes)) !== digest)
      throw new CoveyError('failed', "The server's model does not match its digest. Its copy may be damaged.");
    const chunks: AssetSource['chunks'] = (asset, offset) => new PayloadTransfers().chunks(transport, asset, offset);
    const { resolved, fetchAssets } = await resolveOffer(offer as GetJobResponse, options.plugins, {
      ...options,
      chunks,
    });
    const group = options.chooseGroup(resolved.job);
    const { fixedSchema } = getJobAdapter(resolved.job);
    const schema = fixedSchema ?? dataSchema.parse(JSON.parse(schemaJson));
    const instance = instantiateMethod(resolved, schema, await fetchAssets([group]));
    const weights = getModelAdapter(instance.model).decodeWeights(bytes, "The server's model");
    return { runId, round, instance, group, weights: selectGroupWeights(weights, group) };
  } catch (error) {
    if (error instanceof NotFoundError) return undefined;
    throw error;
  }
}
