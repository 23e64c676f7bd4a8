import type { Tensor } from '../../../kernels/index.js';
import { type Counters, total } from '../../index.js';
import type { HacpoOptions } from './options.js';

// Where peers' responses fall around the band. A response counts as right if its reward is above the learner's baseline,
// and as wrong if it is below. Only a right one that falls below the band is a lesson lost.

type BandOptions = Pick<HacpoOptions, 'bandMetrics'>;

const listPrefixes = ({ bandMetrics }: BandOptions) =>
  bandMetrics === 'split' ? (['peers', 'peersRight', 'peersWrong'] as const) : (['peers'] as const);

const listPositions = (prefix: string) => [`${prefix}Below`, `${prefix}Inside`, `${prefix}Above`];

export const listBandCounters = (options: BandOptions) => listPrefixes(options).flatMap(listPositions);

/** For each counter, 1 for the responses that it counts. Every tensor is [responses]. */
export function countBandPositions(
  options: BandOptions,
  { peer, advantage, ratio, lowerBound }: Record<'peer' | 'advantage' | 'ratio' | 'lowerBound', Tensor>,
): Record<string, Tensor> {
  const masks = {
    peers: () => peer,
    peersRight: () => advantage.greater(0).mul(peer),
    peersWrong: () => advantage.neg().greater(0).mul(peer),
  };
  const counters = listPrefixes(options).flatMap((prefix) => {
    const mask = masks[prefix]();
    const below = lowerBound.greater(ratio).mul(mask);
    const above = ratio.greater(1).mul(mask);
    const positions = [below, mask.sub(below).sub(above), above];
    return listPositions(prefix).map((name, i) => [name, positions[i]]);
  });
  return Object.fromEntries(counters);
}

/** The three fractions of each prefix add up to 1. With no such response they are NaN, which the report leaves out. */
export function bandFractions(options: BandOptions, counters: Counters): Record<string, number> {
  const fractions = listPrefixes(options).flatMap((prefix) => {
    const names = listPositions(prefix);
    const count = total(names.map((name) => counters[name]));
    return names.map((name) => [name, counters[name] / count]);
  });
  return Object.fromEntries(fractions);
}
