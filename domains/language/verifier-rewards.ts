import type { TextExamples, TextRecord } from '../../datasets/text-records.js';
import type { Verifier } from '../../datasets/verifiers/verifiers.js';
import type { LanguageModel } from '../../models/language/model.js';
import { CoveyError, getErrorMessage } from '../../shared/errors.js';
import { checkRecords } from './tokenization.js';

/** The round in which responses are verified, and where warnings go. A `Client` and a `Federation` both fit. */
export interface RoundInfo {
  readonly round: number;
  warn(message: string): void;
}

interface ResponseGroup {
  readonly record: TextRecord;
  readonly rollouts: readonly { readonly text: string; readonly finished: boolean }[];
}

/** Whether these records must each have a reference for the verifier to judge by. */
export const needsReferences = (verifier: Verifier, records: readonly TextRecord[]) =>
  verifier.needsReference ?? records.some(({ reference }) => reference !== undefined);

/** Throws unless the model can answer every record's prompt, and the verifier can judge the response. */
export const checkVerifiableRecords = (verifier: Verifier, model: LanguageModel, data: TextExamples) =>
  checkRecords(model, data, needsReferences(verifier, data.records) ? ['prompt', 'reference'] : ['prompt']);

/**
 * The reward of each response. One that was cut short scores 0. So does one that the verifier fails on, with a warning:
 * a single odd text must not stop a run. A verifier that fails on everything is broken, and that is an error.
 */
export async function computeRewards(
  verifier: Verifier,
  groups: readonly ResponseGroup[],
  { round, warn }: RoundInfo,
): Promise<number[][]> {
  const failures: string[] = [];
  let verifiedCount = 0;
  const verifyResponse = async (text: string, { where, prompt = '', reference = '' }: TextRecord) => {
    verifiedCount++;
    try {
      const verdict = await verifier.verify(text, { prompt, reference, round });
      const reward = typeof verdict === 'boolean' ? Number(verdict) : verdict;
      if (typeof reward === 'number' && reward >= 0 && reward <= 1) return reward;
      throw new Error(`it gave ${verdict}, and not true, false or a number from 0 to 1`);
    } catch (error) {
      failures.push(`${where}: ${getErrorMessage(error)}`);
      return 0;
    }
  };
  const rewards: number[][] = [];
  for (const { record, rollouts } of groups) {
    const groupRewards: number[] = [];
    for (const { text, finished } of rollouts) groupRewards.push(finished ? await verifyResponse(text, record) : 0);
    rewards.push(groupRewards);
  }

  const failureSummary = `The verifier "${verifier.name}" failed on ${failures.length} of ${verifiedCount} responses`;
  if (failures.length === verifiedCount && verifiedCount > 1)
    throw new CoveyError(
      'failed',
      `${failureSummary}, first for ${failures[0]}. Mend it, and repeat the command to go on.`,
    );
  if (failures.length > 0) warn(`${failureSummary}, which score 0. The first was for ${failures[0]}`);
  return rewards;
}
