import { pluralize } from '../../shared/format.js';
import { SettingError } from '../../shared/settings.js';
import type { Job } from '../job.js';
import { isEndless } from '../schedule.js';
import { calibrateNoise, computeEpsilon, type ReleaseGroup } from './epsilon.js';

// Differential privacy for each record or entity: Abadi et al., "Deep Learning with Differential Privacy", 2016.

/**
 * How every site runs DP-SGD in each round. Nothing here depends on a site's number of rows, which adding a record
 * changes, and which therefore is as private as the rest.
 */
export interface DpSgdPlan {
  readonly unit: 'record' | 'entity';
  /** Each unit's probability of being in a step. */
  readonly sampleRate: number;
  readonly stepsPerRound: number;
  readonly clipNorm: number;
  readonly noiseMultiplier: number;
  readonly delta: number;
}

const DP_PATH = ['privacy', 'dp'];
export const DEFAULT_SAMPLE_RATE = 0.1;
/** The noise is rounded up to so many digits, so that a user can write it into the job. */
const NOISE_DIGITS = 4;

/** Nothing, unless the job protects each record or entity. */
export function getDpSgdPlan({ privacy: { dp }, train }: Job): DpSgdPlan | undefined {
  if (!dp?.unit) return undefined;
  const { unit, clipNorm, delta, sampleRate = DEFAULT_SAMPLE_RATE, noiseMultiplier = 1 } = dp;
  const stepsPerRound = train.steps ?? Math.round(train.epochs / sampleRate);
  return { unit, sampleRate, stepsPerRound, clipNorm, noiseMultiplier, delta };
}

/** The steps of so many rounds, as the accountant takes them. */
export const toReleaseGroup = (plan: DpSgdPlan, rounds: number): ReleaseGroup => ({
  q: plan.sampleRate,
  noiseMultiplier: plan.noiseMultiplier,
  count: plan.stepsPerRound * rounds,
});

/** What a site has spent once it has trained so many times. */
export const computeDpSgdEpsilon = (plan: DpSgdPlan, rounds: number): number =>
  computeEpsilon([toReleaseGroup(plan, rounds)], plan.delta);

/** Throws if the job has a key that DP-SGD cannot cover, or has one of DP-SGD's keys without it. */
export function checkDpSgdSettings({ privacy: { dp }, data, train, rounds, arithmetic }: Job): void {
  const refuseIf = (condition: unknown, path: string[], problem: string) => {
    if (condition) throw new SettingError(path, problem);
  };
  if (!dp?.unit) {
    refuseIf(dp?.sampleRate, [...DP_PATH, 'sampleRate'], 'it needs privacy.dp.unit to be "record" or "entity".');
    return;
  }
  refuseIf(isEndless(rounds), ['rounds'], 'every round of DP-SGD spends privacy, so give a number of them.');
  refuseIf(dp.adaptive, [...DP_PATH, 'adaptive'], 'it is only for the unit "client". Give a fixed clipNorm.');
  refuseIf(
    dp.unit === 'entity' && !data.entity,
    [...DP_PATH, 'unit'],
    '"entity" needs data.entity, the column that tells whose each row is.',
  );
  refuseIf(
    data.window,
    ['data', 'window'],
    'one row changes many windows, and how a series is cut, which DP-SGD does not cover. Make a table with a row for each example.',
  );
  refuseIf(
    (train.gradientAccumulation ?? 1) > 1,
    ['train', 'gradientAccumulation'],
    'DP-SGD splits large batches by itself. For a larger batch, raise privacy.dp.sampleRate.',
  );
  refuseIf(arithmetic === 'f16', ['arithmetic'], 'half precision can take a clipped gradient past its norm. Use f32.');
}

function roundUp(value: number): number {
  const scale = 10 ** (NOISE_DIGITS - 1 - Math.floor(Math.log10(value)));
  return Number((Math.ceil(value * scale) / scale).toPrecision(NOISE_DIGITS));
}

/**
 * The job with its sample rate and its noise written out. A run stores it so, and therefore cannot be resumed with other
 * noise. Throws if the rounds do not fit the job's epsilon.
 */
export function resolveDpSgdNoise(job: Job): Job {
  const { dp } = job.privacy;
  const plan = getDpSgdPlan(job);
  if (!dp || !plan) return job;
  const { epsilon = Infinity } = dp;
  const epsilonAt = (noiseMultiplier: number) => computeDpSgdEpsilon({ ...plan, noiseMultiplier }, job.rounds);
  // The accountant's grid can give a little more noise a higher epsilon, so the search tries only values that are rounded.
  const noise = dp.noiseMultiplier ?? calibrateNoise(epsilon, (candidate) => epsilonAt(roundUp(candidate)));
  if (!noise)
    throw new SettingError([...DP_PATH, 'epsilon'], `no noise reaches it at a delta of ${dp.delta}. Raise it.`);
  const noiseMultiplier = dp.noiseMultiplier ?? roundUp(noise);
  if (epsilonAt(noiseMultiplier) > epsilon)
    throw new SettingError(
      [...DP_PATH, 'epsilon'],
      `with a noiseMultiplier of ${noiseMultiplier}, ${pluralize(job.rounds, 'round')} of ${pluralize(plan.stepsPerRound, 'step')} would spend ${epsilonAt(noiseMultiplier).toPrecision(3)}. Lower rounds, or leave the noiseMultiplier out.`,
    );
  return { ...job, privacy: { ...job.privacy, dp: { ...dp, noiseMultiplier, sampleRate: plan.sampleRate } } };
}
