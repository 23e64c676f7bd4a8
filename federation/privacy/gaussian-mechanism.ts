import { total } from '../../shared/math.js';
import { mapValues, pickBy } from '../../shared/objects.js';
import type { SecretRandom } from '../../shared/random/secret.js';
import { countElements, type TensorSpec, type Tensors } from '../../shared/tensor/tensor.js';
import { scale, zerosLike } from '../../shared/tensor/weights.js';
import type { DpOptions } from '../aggregation/options.js';
import {
  formatPartLabel,
  getPartData,
  listParts,
  type PartTotal,
  totalsToValues,
} from '../aggregation/reply-totals.js';
import { type Fields, type FieldValues, number, tensors } from '../fields.js';
import type { Reply } from '../wire.js';

/** For adaptive clipping: a half if the reply was within the clip norm, and minus a half if not. */
const UNCLIPPED_FIELD = '$within';
/** The fraction of a round's privacy that goes on that count. */
const COUNT_BUDGET_FRACTION = 0.05;

const isNoised = ({ dtype, role }: TensorSpec) => dtype === 'float32' && role !== 'frozen';

export interface NoiseParameters {
  readonly clipNorm: number;
  readonly noiseMultiplier: number;
  /** The size of cohort that a mean is taken over. */
  readonly expected: number;
  readonly random: SecretRandom;
}

/**
 * The Gaussian mechanism on one task's replies. All that a reply holds is either clipped together and noised, or never
 * sent: metrics and counters stay on the client. Adaptive clipping is that of Andrew et al., "Differentially Private
 * Learning with Adaptive Clipping", 2021.
 */
export class GaussianMechanism {
  /** The fields that a client sends: those that get noise, and the indicator for adaptive clipping. */
  readonly fields: Fields;
  /** How many values get noise. */
  readonly size: number;
  readonly #noisedFields: Fields;

  /** `resolution` is what a sum rounds each value to. */
  constructor(
    private readonly declared: Fields,
    private readonly options: DpOptions,
    private readonly resolution: number,
  ) {
    this.#noisedFields = mapValues(
      pickBy(declared, ({ metric }) => !metric),
      ({ specs, partial, unweighted }) => ({
        ...(specs ? tensors(pickBy(specs, isNoised), { partial }) : number()),
        unweighted,
      }),
    );
    this.fields = {
      ...this.#noisedFields,
      ...(options.adaptive && { [UNCLIPPED_FIELD]: number({ min: -0.5, max: 0.5 }) }),
    };
    this.size = total(listParts(this.#noisedFields).map(({ spec }) => countElements(spec?.shape ?? [])));
  }

  /** The most that rounding can add to a reply's norm. */
  get roundingSlack(): number {
    return (this.resolution * Math.sqrt(this.size)) / 2;
  }

  /** The norm that a client clips to. It takes the server's word only where the job lets the norm move. */
  resolveClipNorm(serverClipNorm: number): number {
    return this.options.adaptive ? serverClipNorm : this.options.clipNorm;
  }

  /** Scales a reply down to the norm. The client clips the method's reply, and the server clips again what it receives. */
  clip(reply: Reply, clipNorm: number): Reply {
    const values = mapValues(this.#noisedFields, ({ specs }, field) =>
      specs ? pickBy(reply.values[field] as Tensors, (_, name) => name in specs) : (reply.values[field] as number),
    );
    let sumOfSquares = 0;
    for (const part of listParts(this.#noisedFields)) {
      const data = getPartData(values, part) ?? [];
      for (let i = 0; i < data.length; i++) sumOfSquares += data[i] ** 2;
    }
    // Room is left for rounding to float32, and then in the sum.
    const norm = Math.sqrt(sumOfSquares);
    const maxNorm = Math.max(0, clipNorm * (1 - 2 ** -22) - this.roundingSlack);
    const clipped =
      norm <= maxNorm
        ? values
        : mapValues(values, (value) =>
            typeof value === 'number' ? (value * maxNorm) / norm : scale(value, maxNorm / norm),
          );
    const indicator = this.options.adaptive && {
      [UNCLIPPED_FIELD]: reply.values[UNCLIPPED_FIELD] ?? (norm <= maxNorm ? 0.5 : -0.5),
    };
    return { values: { ...clipped, ...indicator }, weight: 1 };
  }

  /** Adds noise to every value, whoever answered. Also returns the clip norm for the next round. */
  release(
    totals: readonly PartTotal[],
    reduction: 'sum' | 'mean',
    { clipNorm, noiseMultiplier, expected, random }: NoiseParameters,
  ) {
    const { adaptive } = this.options;
    const sums = new Map(totals.map((partTotal) => [formatPartLabel(partTotal), partTotal.at]));
    const noiseStd = (clipNorm * noiseMultiplier) / Math.sqrt(adaptive ? 1 - COUNT_BUDGET_FRACTION : 1);
    const noised = listParts(this.#noisedFields).map((part) => {
      const at = sums.get(formatPartLabel(part));
      return { ...part, weight: expected, at: (i: number) => (at?.(i) ?? 0) + noiseStd * random.normal() };
    });
    const values = totalsToValues(this.#noisedFields, noised, reduction);
    if (!adaptive) return { values, clipNorm };

    const noisedCount =
      (sums.get(UNCLIPPED_FIELD)?.(0) ?? 0) +
      ((0.5 * noiseMultiplier) / Math.sqrt(COUNT_BUDGET_FRACTION)) * random.normal();
    const unclippedFraction = Math.min(1, Math.max(0, noisedCount / expected + 0.5));
    return {
      values,
      clipNorm: Math.max(
        2 * this.roundingSlack,
        clipNorm * Math.exp(-adaptive.lr * (unclippedFraction - adaptive.quantile)),
      ),
    };
  }

  /**
   * Gives a release the fields that the method declared. A withheld metric is NaN, which no report shows, and a withheld tensor is
   * zero.
   */
  restore(released: FieldValues<Fields>): FieldValues<Fields> {
    return mapValues(this.declared, ({ specs }, field) =>
      specs
        ? { ...zerosLike(pickBy(specs, (spec) => !isNoised(spec))), ...(released[field] as Tensors) }
        : (released[field] ?? Number.NaN),
    );
  }
}
