import type { Examples } from '../../datasets/encoding.js';
import type { Compute } from '../../kernels/engine.js';
import type { HostTensor } from '../../shared/tensor/tensor.js';
import { fitDecoder, membershipAuc, nearestDistances } from './metrics.js';
import { measureReconstructions } from './score-reconstructions.js';
import { makeThumbnails } from './thumbnails.js';

interface AttackExamples {
  /** Some of the client's rows, and as many held-out ones. */
  readonly members: Examples;
  readonly nonMembers: Examples;
  /** Other rows that no client holds, on which the attacker fits its decoder. */
  readonly rest: Examples;
}

interface Attacker {
  /** The client's extractor, as far as the attacker knows it. */
  extractFeatures(examples: Examples): Promise<HostTensor>;
  readonly hasImages: boolean;
}

/** Infers membership from samples of a client's denoiser and, for images, decodes the samples. */
export async function attackSamples(
  compute: Compute,
  samples: HostTensor,
  { members, nonMembers, rest }: AttackExamples,
  { extractFeatures, hasImages }: Attacker,
) {
  const memberFeatures = await extractFeatures(members);
  const auc = membershipAuc(
    await nearestDistances(compute, memberFeatures, samples),
    await nearestDistances(compute, await extractFeatures(nonMembers), samples),
  );
  if (!hasImages) return { membershipAuc: auc };
  const decode = await fitDecoder(compute, await extractFeatures(rest), await makeThumbnails(compute, rest));
  const reconstructions = {
    members: await makeThumbnails(compute, members),
    nonMembers: await makeThumbnails(compute, nonMembers),
    fromSamples: await decode(samples),
    fromReal: await decode(memberFeatures),
  };
  return { membershipAuc: auc, reconstructions, psnr: await measureReconstructions(compute, reconstructions) };
}
