import { total } from '../../shared/math.js';
import { SettingError } from '../../shared/settings.js';
import { cohortSizeBound, getFixedPointLimits, type ReplyPipeline } from '../aggregation/reply-pipeline.js';
import { getClientLevelDp, type Job, resolveCohortRules } from '../job.js';
import { maxCohortSize } from '../secure/fixed-point.js';
import { chooseSecAggParameters, countThreats, MIN_HONEST_SUMMANDS, MIN_SUMMANDS } from '../secure/parameters.js';
import { MAX_PAYLOAD_BYTES, maxEncodedBytes } from '../wire.js';
import type { PrivacyAccountant } from './accountant.js';

const SECURE_AGGREGATION_PATH = ['privacy', 'secureAggregation'];
const DP_PATH = ['privacy', 'dp'];
/** With fewer expected, a secret draw of under three clients is too likely. */
const MIN_SAMPLED_CLIENTS = 30;

/** Refuses settings that cannot go together, whatever the method. */
export function checkProtections(job: Job): void {
  const { aggregation, compression } = job;
  const limits = getFixedPointLimits(job);
  const { count, perRound } = resolveCohortRules(job);
  if (aggregation.name !== 'mean' && limits)
    throw new SettingError(
      ['aggregation'],
      `"${aggregation.name}" must see each update, and secure aggregation hides them. Choose one.`,
    );
  if (aggregation.name !== 'mean' && getClientLevelDp(job))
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
  if (perRound < MIN_SUMMANDS)
    throw new SettingError(SECURE_AGGREGATION_PATH, `it needs at least ${MIN_SUMMANDS} clients in a round.`);
  if (getClientLevelDp(job) && perRound < Math.min(count, MIN_SAMPLED_CLIENTS))
    throw new SettingError(
      ['clients', 'perRound'],
      `with both kinds of privacy it must be every client, or at least ${MIN_SAMPLED_CLIENTS}.`,
    );
  if (cohortSizeBound(job) > maxCohortSize(limits))
    throw new SettingError(
      SECURE_AGGREGATION_PATH,
      `at this range, maxWeight and resolution a sum holds ${maxCohortSize(limits)} clients, and a round may have ${cohortSizeBound(job)}. Lower range or maxWeight, or take a coarser resolution.`,
    );
  const { dropouts, colluders, honestSurvivors } = countThreats(perRound, limits);
  if (honestSurvivors < MIN_HONEST_SUMMANDS)
    throw new SettingError(
      SECURE_AGGREGATION_PATH,
      `if ${dropouts} of a round's ${perRound} clients drop out and ${colluders} collude, the sum gives away the reply of the one that is left. Lower dropout or collusion, or add clients.`,
    );
  if (!chooseSecAggParameters(perRound, limits))
    throw new SettingError(
      SECURE_AGGREGATION_PATH,
      `no number of neighbours is safe for ${perRound} clients. Lower dropout or collusion.`,
    );
}

/** Refuses a setting that would do nothing for this method, or less than it says. */
export function checkPipelines(job: Job, pipelines: readonly ReplyPipeline[]): void {
  const { privacy, aggregation, compression, method, clients } = job;
  const summedPipelines = pipelines.filter(({ release }) => release === 'sum');
  const noEffectError = (path: string[], what: string) =>
    new SettingError(path, `"${method.name}" sums no ${what}, so this would have no effect.`);
  const unsummedPipeline = pipelines.find(({ release }) => release === 'each' || release === 'buffer');
  if (privacy.dp && unsummedPipeline)
    throw new SettingError(
      DP_PATH,
      `"${method.name}" needs each client's "${unsummedPipeline.task.name}" reply on its own, which noise on a sum cannot cover.`,
    );
  const isNoised = ({ mechanism, fields }: ReplyPipeline) => mechanism?.size ?? Object.keys(fields).length;
  if (privacy.dp && !summedPipelines.some(isNoised)) throw noEffectError(DP_PATH, 'updates');
  if (privacy.secureAggregation && summedPipelines.length === 0)
    throw noEffectError(SECURE_AGGREGATION_PATH, 'replies');
  if (aggregation.name !== 'mean' && !pipelines.some(({ rule }) => rule))
    throw noEffectError(['aggregation'], 'tensors');
  if (compression.name !== 'none' && !pipelines.some(({ compressor }) => compressor))
    throw noEffectError(['compression'], 'tensors');

  for (const { task, masking, mechanism, rule } of pipelines) {
    const sumsByGroup = (clients.groups?.length ?? 0) > 1 && Object.values(task.reply).some(({ partial }) => partial);
    if (sumsByGroup && (masking || mechanism || rule))
      throw new SettingError(
        ['clients', 'groups'],
        'each group has a sum of its own, which privacy and robust rules do not cover. Run a job for each group.',
      );
    if (mechanism && 2 * mechanism.roundingSlack > (privacy.dp?.clipNorm ?? 0))
      throw new SettingError(
        [...DP_PATH, 'clipNorm'],
        'it is so small that rounding would be most of an update. Raise it.',
      );
    const bytes = Math.max(
      maxEncodedBytes(task.request),
      maxEncodedBytes(task.reply),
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
const MAX_NOISE_RATIO = 2;

/** What the operator should know before round 1. */
export function listPrivacyWarnings(
  job: Job,
  pipelines: readonly ReplyPipeline[],
  accountant?: PrivacyAccountant,
): string[] {
  const warnings = pipelines
    .filter(({ release }) => job.privacy.secureAggregation && (release === 'each' || release === 'buffer'))
    .map(({ task }) => `Secure aggregation does not cover "${task.name}": the server sees each client's reply to it.`);
  if (job.privacy.dp?.unit === 'record' && job.data.entity)
    warnings.push(
      `Epsilon is for one row, and a "${job.data.entity}" may have several. To protect them together, set privacy.dp.unit to entity.`,
    );
  if (!accountant) return warnings;
  const size = total(pipelines.map(({ mechanism }) => mechanism?.size ?? 0));
  const noiseRatio = (accountant.initialSpent().noiseMultiplier * Math.sqrt(size)) / accountant.expectedCohortSize;
  if (noiseRatio > MAX_NOISE_RATIO)
    warnings.push(
      `The noise will swamp the signal: on ${size} values and ${accountant.expectedCohortSize} clients a round, its norm is ${noiseRatio.toPrecision(3)} times that of the largest update. At this noise it takes about ${Math.ceil(noiseRatio * accountant.expectedCohortSize)} clients a round to bring that to 1, or a smaller model.`,
    );
  if (accountant.options.delta >= accountant.q / accountant.expectedCohortSize)
    warnings.push(
      'privacy.dp.delta is at least one over the number of clients, which would allow giving one client away whole.',
    );
  return warnings;
}
