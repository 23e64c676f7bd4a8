import { SettingError } from '../../shared/settings.js';
import type { Metrics } from '../contract.js';
import { cohortRules, type Job } from '../job.js';
import { epsilonOf, noiseFor } from './accountant.js';
import type { DpOptions } from './options.js';

/** What a run has released so far. The runtime stores it with each sum, before the sum is used. */
export interface Account {
  readonly noiseMultiplier: number;
  /** How many rounds have released one sum, how many two, and so on. */
  readonly rounds: readonly number[];
  /** By task, where adaptive clipping has moved it. */
  readonly clipNorms: Readonly<Record<string, number>>;
}

/** A job's differential privacy, in figures. */
export class Budget {
  /** Each client's chance of being in a round. */
  readonly q: number;
  /** What a mean is divided by, however many took part. */
  readonly expected: number;

  constructor(
    private readonly job: Job,
    readonly options: DpOptions,
    private readonly sumsPerRound: number,
  ) {
    const { count, perRound } = cohortRules(job);
    [this.q, this.expected] = [perRound / count, perRound];
  }

  /** The account of a run that has not begun. */
  open(): Account {
    const { epsilon = Infinity, delta } = this.options;
    const unspent = (noiseMultiplier: number) => ({ noiseMultiplier, rounds: [], clipNorms: {} });
    const noise =
      this.options.noiseMultiplier ?? noiseFor(epsilon, (each) => this.epsilonAfter(unspent(each), this.job.rounds));
    if (noise && this.epsilonAfter(unspent(noise), 1) <= epsilon) return unspent(noise);
    const why = noise
      ? `with a noiseMultiplier of ${noise}, not even one round fits it`
      : `no noise reaches it at a delta of ${delta}`;
    throw new SettingError(['privacy', 'dp', 'epsilon'], `${why}. Raise it.`);
  }

  /**
   * What has been spent, with `more` rounds to come. The sums of one round share a cohort, so they count as one with
   * less noise.
   */
  epsilonAfter({ noiseMultiplier, rounds }: Account, more = 0): number {
    const alike = (count: number, sums: number) => ({
      q: this.q,
      noiseMultiplier: noiseMultiplier / Math.sqrt(sums),
      count,
    });
    return epsilonOf(
      [...rounds.map((count, i) => alike(count, i + 1)), alike(more, this.sumsPerRound)],
      this.options.delta,
    );
  }

  allows(account: Account, more = 0): boolean {
    const { epsilon } = this.options;
    return epsilon === undefined || this.epsilonAfter(account, more) <= epsilon;
  }

  /** All of these follow from the job and from noised sums, so they cost nothing to report. */
  metricsOf(account: Account): Metrics {
    const [clipNorm] = this.options.adaptive ? Object.values(account.clipNorms) : [];
    return {
      epsilon: this.epsilonAfter(account),
      noiseMultiplier: account.noiseMultiplier,
      ...(clipNorm && { clipNorm }),
    };
  }

  /** The most that the job can spend. */
  get planned(): number {
    return Math.min(this.options.epsilon ?? Infinity, this.epsilonAfter(this.open(), this.job.rounds));
  }
}

/** The account after one more sum, in a round that has already released `earlier`. */
export function charged(account: Account, earlier: number): Account {
  const rounds = [...account.rounds];
  if (earlier > 0) rounds[earlier - 1]--;
  rounds[earlier] = (rounds[earlier] ?? 0) + 1;
  return { ...account, rounds };
}
