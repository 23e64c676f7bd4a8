import { CHUNK_BYTES } from '../../federation/wire.js';
import type * as wire from '../../protos/messages.js';
import type { EncodedModel } from '../run/latest-model.js';
import type { Run } from '../run/run.js';
import { StatusError } from '../transport/status-error.js';
import type { JobOffer } from './federation-rpc.js';

/** A shared model, with all that a client needs to use it. */
export interface ModelOffer extends EncodedModel {
  readonly job: JobOffer;
  readonly schemaJson: string;
}

export function buildJobOffer({ record, inputs }: Run): JobOffer {
  const { checkpoints, sharedAsset, offeredAssets } = inputs;
  const manifests = [...checkpoints].map(([name, { manifest }]) => [name, JSON.stringify(manifest)]);
  return {
    runId: record.id,
    jobJson: JSON.stringify(record.job),
    manifests: Object.fromEntries(manifests),
    assets: [...offeredAssets.keys()],
    poolJson: sharedAsset ? JSON.stringify(sharedAsset) : '',
  };
}

export async function buildModelOffer(run: Run): Promise<ModelOffer | undefined> {
  const model = await run.latestModel.encode();
  return model && { ...model, job: buildJobOffer(run), schemaJson: JSON.stringify(run.schema) };
}

/** The messages of a GetModel call. */
export async function* streamModel(
  pendingOffer: Promise<ModelOffer | undefined> | undefined,
): AsyncGenerator<wire.Sent<wire.GetModelResponse>> {
  const offer = await pendingOffer;
  if (!offer) throw new StatusError('NOT_FOUND', 'The server has no shared model of that run.');
  const { bytes, ...header } = offer;
  yield header;
  for (let offset = 0; offset < bytes.length; offset += CHUNK_BYTES)
    yield { chunk: bytes.subarray(offset, offset + CHUNK_BYTES) };
}
