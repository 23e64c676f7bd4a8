import { type Fields, number, tensors, type Values } from '../../shared/fields.js';
import { mapValues, pickBy, total } from '../../shared/records.js';
import type { SecretRandom } from '../../shared/secret-random.js';
import { countOf, type TensorSpec, type Tensors } from '../../shared/tensor.js';
import { scale, zerosLike } from '../../shared/weights.js';
import type { Reply } from '../../shared/wire.js';
import type { DpOptions } from './options.js';
import { dataOf, labelOf, partsOf, type Total, valuesOf } from './totals.js';

/** For adaptive clipping: a half if the reply was within the clip norm, and minus a half if not. */
const WITHIN = '$within';
/** The share of a round's privacy that goes on that count. */
const COUNT_SHARE = 0.05;

const takesNoise = ({ dtype, role }: TensorSpec) => dtype === 'float32' && role !== 'frozen';

export interface Dose {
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
export class Mechanism {
  /** What is left of the reply. */
  readonly fields: Fields;
  /** How many values get noise. */
  readonly size: number;
  readonly #covered: Fields;

  /** `resolution` is what a sum rounds each value to. */
  constructor(
    private readonly declared: Fields,
    private readonly options: DpOptions,
    private readonly resolution: number,
  ) {
    this.#covered = mapValues(
      pickBy(declared, ({ metric }) => !metric),
      ({ specs, partial, unweighted }) => ({
        ...(specs ? tensors(pickBy(specs, takesNoise), { partial }) : number()),
        unweighted,
      }),
    );
    this.fields = { ...this.#covered, ...(options.adaptive && { [WITHIN]: number({ min: -0.5, max: 0.5 }) }) };
    this.size = total(partsOf(this.#covered).map(({ spec }) => countOf(spec?.shape ?? [])));
  }

  /** The most that rounding can add to a reply's norm. */
  get slack(): number {
    return (this.resolution * Math.sqrt(this.size)) / 2;
  }

  /** The norm that a client clips to. It takes the server's word only where the job lets the norm move. */
  normGiven(told: number): number {
    return this.options.adaptive ? told : this.options.clipNorm;
  }

  /** Takes a method's reply, or one that a client says it has clipped. */
  clip(reply: Reply, clipNorm: number): Reply {
    const values = mapValues(this.#covered, ({ specs }, field) =>
      specs ? pickBy(reply.values[field] as Tensors, (_, name) => name in specs) : (reply.values[field] as number),
    );
    let squares = 0;
    for (const part of partsOf(this.#covered)) {
      const data = dataOf(values, part) ?? [];
      for (let i = 0; i < data.length; i++) squares += data[i] ** 2;
    }
    // Room is left for rounding to float32, and then in the sum.
    const [norm, most] = [Math.sqrt(squares), Math.max(0, clipNorm * (1 - 2 ** -22) - this.slack)];
    const clipped =
      norm <= most
        ? values
        : mapValues(values, (value) => (typeof value === 'number' ? (value * most) / norm : scale(value, most / norm)));
    const count = this.options.adaptive && { [WITHIN]: reply.values[WITHIN] ?? (norm <= most ? 0.5 : -0.5) };
    return { values: { ...clipped, ...count }, weight: 1 };
  }

  /** Every value gets noise, whoever answered. Also gives the clip norm for the next round. */
  release(totals: readonly Total[], how: 'sum' | 'mean', { clipNorm, noiseMultiplier, expected, random }: Dose) {
    const { adaptive } = this.options;
    const sums = new Map(totals.map((each) => [labelOf(each), each.at]));
    const deviation = (clipNorm * noiseMultiplier) / Math.sqrt(adaptive ? 1 - COUNT_SHARE : 1);
    const noised = partsOf(this.#covered).map((part) => {
      const at = sums.get(labelOf(part));
      return { ...part, weight: expected, at: (i: number) => (at?.(i) ?? 0) + deviation * random.normal() };
    });
    const values = valuesOf(this.#covered, noised, how);
    if (!adaptive) return { values, clipNorm };

    const count = (sums.get(WITHIN)?.(0) ?? 0) + ((0.5 * noiseMultiplier) / Math.sqrt(COUNT_SHARE)) * random.normal();
    const within = Math.min(1, Math.max(0, count / expected + 0.5));
    return {
      values,
      clipNorm: Math.max(2 * this.slack, clipNorm * Math.exp(-adaptive.lr * (within - adaptive.quantile))),
    };
  }

  /**
   * The fields that the method declared. A withheld metric is NaN, which no report shows, and a withheld tensor is
   * zero.
   */
  restore(released: Values<Fields>): Values<Fields> {
    return mapValues(this.declared, ({ specs }, field) =>
      specs
        ? { ...zerosLike(pickBy(specs, (spec) => !takesNoise(spec))), ...(released[field] as Tensors) }
        : (released[field] ?? Number.NaN),
    );
  }
}
