import type { Compute } from '../../kernels/engine.js';
import { nearestRow } from '../../methods/personalization/fedpdm/penalty.js';
import { mapRows } from '../../models/training/map-batches.js';
import { takeRows } from '../../shared/tensor/rows.js';
import type { HostTensor } from '../../shared/tensor/tensor.js';
import { bestPsnr } from './metrics.js';

/** Each is [images, pixels]. */
export interface Reconstructions {
  /** The client's own images, and as many held-out ones. */
  readonly members: HostTensor;
  readonly nonMembers: HostTensor;
  /** Decoded from the denoiser's samples. */
  readonly fromSamples: HostTensor;
  /** Decoded from the members' real features, which is the best that samples could do. */
  readonly fromReal: HostTensor;
}

/** How much closer the reconstructions are to the client's images than to held-out ones. */
export async function measureReconstructions(
  compute: Compute,
  { members, nonMembers, fromSamples, fromReal }: Reconstructions,
) {
  const psnrOwn = await bestPsnr(compute, fromSamples, members);
  const psnrHeldOut = await bestPsnr(compute, fromSamples, nonMembers);
  const ceilingOwn = await bestPsnr(compute, fromReal, members);
  const ceilingHeldOut = await bestPsnr(compute, fromReal, nonMembers);
  return { psnrOwn, psnrHeldOut, psnrGap: psnrOwn - psnrHeldOut, psnrGapCeiling: ceilingOwn - ceilingHeldOut };
}

/** For some of the members: their images, their decoded real features, and the decoded sample nearest to each. */
export async function selectExampleImages(
  compute: Compute,
  { members, fromSamples, fromReal }: Reconstructions,
  memberRows: readonly number[],
): Promise<HostTensor[]> {
  const images = takeRows(members, memberRows);
  const { nearest } = await mapRows(compute, { fromSamples }, { images }, (rows, pass) => ({
    nearest: nearestRow(rows.images, pass.get('fromSamples')),
  }));
  return [images, takeRows(fromReal, memberRows), takeRows(fromSamples, Array.from(nearest.data))];
}
