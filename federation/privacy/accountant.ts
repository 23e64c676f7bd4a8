import { SettingError } from '../../shared/settings.js';
import type { DpOptions } from '../aggregation/options.js';
import type { Metrics } from '../contract.js';
import { type Job, resolveCohortRules } from '../job.js';
import { calibrateNoise, computeEpsilon } from './epsilon.js';

/** What a run has released so far. The runtime stores it with each sum, before the sum is used. */
export interface PrivacySpent {
  readonly noiseMultiplier: number;
  /** How many rounds have released one sum, how many two, and so on. */
  readonly rounds: readonly number[];
  /** By task, the clip norm that adaptive clipping has reached. */
  readonly clipNorms: Readonly<Record<string, number>>;
}

/** Works out a job's noise from its budget, and its epsilon from what it has released. */
export class PrivacyAccountant {
  /** The sampling rate: each client's probability of being in a round. */
  readonly q: number;
  /** What a mean is divided by, however many took part. */
  readonly expectedCohortSize: number;

  constructor(
    private readonly job: Job,
    readonly options: DpOptions,
    readonly sumsPerRound: number,
  ) {
    const { count, perRound } = resolveCohortRules(job);
    this.q = perRound / count;
    this.expectedCohortSize = perRound;
  }

  /** The account of a run that has not begun. */
  initialSpent(): PrivacySpent {
    const { epsilon = Infinity, delta } = this.options;
    const makeUnspent = (noiseMultiplier: number) => ({ noiseMultiplier, rounds: [], clipNorms: {} });
    const noise =
      this.options.noiseMultiplier ??
      calibrateNoise(epsilon, (candidate) => this.epsilonAfter(makeUnspent(candidate), this.job.rounds));
    if (noise && this.epsilonAfter(makeUnspent(noise), 1) <= epsilon) return makeUnspent(noise);
    const reason = noise
      ? `with a noiseMultiplier of ${noise}, not even one round fits it`
      : `no noise reaches it at a delta of ${delta}`;
    throw new SettingError(['privacy', 'dp', 'epsilon'], `${reason}. Raise it.`);
  }

  /**
   * What has been spent, with `extraRounds` rounds to come. The sums of one round share a cohort, so they count as one with
   * less noise.
   */
  epsilonAfter({ noiseMultiplier, rounds }: PrivacySpent, extraRounds = 0): number {
    const makeReleaseGroup = (count: number, sums: number) => ({
      q: this.q,
      noiseMultiplier: noiseMultiplier / Math.sqrt(sums),
      count,
    });
    return computeEpsilon(
      [...rounds.map((count, i) => makeReleaseGroup(count, i + 1)), makeReleaseGroup(extraRounds, this.sumsPerRound)],
      this.options.delta,
    );
  }

  allows(account: PrivacySpent, extraRounds = 0): boolean {
    const { epsilon } = this.options;
    return epsilon === undefined || this.epsilonAfter(account, extraRounds) <= epsilon;
  }

  /** All of these follow from the job and from noised sums, so they cost nothing to report. */
  computeMetrics(account: PrivacySpent): Metrics {
    const [clipNorm] = this.options.adaptive ? Object.values(account.clipNorms) : [];
    return {
      epsilon: this.epsilonAfter(account),
      noiseMultiplier: account.noiseMultiplier,
      ...(clipNorm && { clipNorm }),
    };
  }

  /** The job's last round, or the last that its budget allows. */
  get plannedRounds(): number {
    const unspent = this.initialSpent();
    let allowed = 1;
    let tooMany = this.job.rounds + 1;
    while (tooMany - allowed > 1) {
      const middle = Math.floor((allowed + tooMany) / 2);
      if (this.allows(unspent, middle)) allowed = middle;
      else tooMany = middle;
    }
    return allowed;
  }

  /** The most that the job can spend. */
  get plannedEpsilon(): number {
    return Math.min(this.options.epsilon ?? Infinity, this.epsilonAfter(this.initialSpent(), this.job.rounds));
  }
}

/** The account after one more sum, in a round that has already released `earlierReleases`. */
export function addRelease(account: PrivacySpent, earlierReleases: number): PrivacySpent {
  const rounds = [...account.rounds];
  if (earlierReleases > 0) rounds[earlierReleases - 1]--;
  rounds[earlierReleases] = (rounds[earlierReleases] ?? 0) + 1;
  return { ...account, rounds };
}
