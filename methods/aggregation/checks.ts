import { total } from '../../shared/records.js';
import { MIN_SUMMANDS, planFor } from '../../shared/secure/plan.js';
import { SettingError } from '../../shared/settings.js';
import { MAX_PAYLOAD_BYTES, maxBytesOf } from '../../shared/wire.js';
import { cohortRules, type Job } from '../job.js';
import type { Budget } from './budget.js';
import { largestCohort } from './fixed-point.js';
import { cohortBound, limitsOf, type Route } from './route.js';

const SECURE = ['privacy', 'secureAggregation'];
const DP = ['privacy', 'dp'];
/** With fewer expected, a secret draw of under three clients is too likely. */
const MIN_DRAWN = 30;

/** Refuses settings that cannot go together, whatever the method. */
export function checkProtections(job: Job): void {
  const { privacy, aggregation, compression } = job;
  const limits = limitsOf(job);
  const { count, perRound } = cohortRules(job);
  if (aggregation.name !== 'mean' && limits)
    throw new SettingError(
      ['aggregation'],
      `"${aggregation.name}" must see each update, and secure aggregation hides them. Choose one.`,
    );
  if (aggregation.name !== 'mean' && privacy.dp)
    throw new SettingError(
      ['aggregation'],
      `differential privacy is accounted for a sum, not for "${aggregation.name}". Choose one.`,
    );
  if (!limits) return;
  if (compression.name !== 'none')
    throw new SettingError(
      ['compression'],
      'masked updates cannot be compressed. For smaller ones, lower the range, maxWeight or resolution of privacy.secureAggregation.',
    );
  if (perRound < MIN_SUMMANDS) throw new SettingError(SECURE, `it needs at least ${MIN_SUMMANDS} clients in a round.`);
  if (privacy.dp && perRound < Math.min(count, MIN_DRAWN))
    throw new SettingError(
      ['clients', 'perRound'],
      `with both kinds of privacy it must be every client, or at least ${MIN_DRAWN}.`,
    );
  if (cohortBound(job) > largestCohort(limits))
    throw new SettingError(
      SECURE,
      `at this range, maxWeight and resolution a sum holds ${largestCohort(limits)} clients, and a round may have ${cohortBound(job)}. Lower range or maxWeight, or take a coarser resolution.`,
    );
  if (!planFor(perRound, limits))
    throw new SettingError(
      SECURE,
      `no number of neighbours is safe for ${perRound} clients. Lower dropout or collusion.`,
    );
}

/** Refuses a setting that would do nothing for this method, or less than it says. */
export function checkRoutes(job: Job, routes: readonly Route[]): void {
  const { privacy, aggregation, compression, method, clients } = job;
  const sums = routes.filter(({ release }) => release === 'sum');
  const nothing = (path: string[], what: string) =>
    new SettingError(path, `"${method.name}" sums no ${what}, so this would have no effect.`);
  const exposed = routes.find(({ release }) => release === 'each' || release === 'buffer');
  if (privacy.dp && exposed)
    throw new SettingError(
      DP,
      `"${method.name}" needs each client's "${exposed.task.name}" reply on its own, which noise on a sum cannot cover.`,
    );
  if (privacy.dp && !sums.some(({ mechanism }) => mechanism?.size)) throw nothing(DP, 'updates');
  if (privacy.secureAggregation && sums.length === 0) throw nothing(SECURE, 'replies');
  if (aggregation.name !== 'mean' && !routes.some(({ rule }) => rule)) throw nothing(['aggregation'], 'tensors');
  if (compression.name !== 'none' && !routes.some(({ compressor }) => compressor))
    throw nothing(['compression'], 'tensors');

  for (const { task, masking, mechanism, rule } of routes) {
    const byGroup = (clients.groups?.length ?? 0) > 1 && Object.values(task.reply).some(({ partial }) => partial);
    if (byGroup && (masking || mechanism || rule))
      throw new SettingError(
        ['clients', 'groups'],
        'each group has a sum of its own, which privacy and robust rules do not cover. Run a job for each group.',
      );
    if (mechanism && 2 * mechanism.slack > (privacy.dp?.clipNorm ?? 0))
      throw new SettingError([...DP, 'clipNorm'], 'it is so small that rounding would be most of an update. Raise it.');
    const bytes = Math.max(
      maxBytesOf(task.request),
      maxBytesOf(task.reply),
      masking ? 4 * masking.words * masking.length : 0,
    );
    if (bytes > MAX_PAYLOAD_BYTES)
      throw new SettingError(
        ['model'],
        `a payload of "${task.name}" can reach ${bytes} bytes, and the limit is ${MAX_PAYLOAD_BYTES}.`,
      );
  }
}

/** Past this, the noise on a round's mean is so much longer than any update that rounds are mostly noise. */
const SWAMPED = 2;

/** What the operator should know before round 1. */
export function cautionsAbout(job: Job, routes: readonly Route[], budget?: Budget): string[] {
  const cautions = routes
    .filter(({ release }) => job.privacy.secureAggregation && (release === 'each' || release === 'buffer'))
    .map(({ task }) => `Secure aggregation does not cover "${task.name}": the server sees each client's reply to it.`);
  if (!budget) return cautions;
  const size = total(routes.map(({ mechanism }) => mechanism?.size ?? 0));
  const ratio = (budget.open().noiseMultiplier * Math.sqrt(size)) / budget.expected;
  if (ratio > SWAMPED)
    cautions.push(
      `The noise will swamp the signal: on ${size} values and ${budget.expected} clients a round, its norm is ${ratio.toPrecision(3)} times that of the largest update. At this noise it takes about ${Math.ceil(ratio * budget.expected)} clients a round to bring that to 1, or a smaller model.`,
    );
  if (budget.options.delta >= budget.q / budget.expected)
    cautions.push(
      'privacy.dp.delta is at least one over the number of clients, which would allow giving one client away whole.',
    );
  return cautions;
}
