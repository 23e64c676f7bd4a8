import { type AdvantageGroup, type Experience, mean, sampleStd } from '../../../index.js';

/** A rollout as an arm. Its advantage and log-probabilities stay as they were when it was sampled. Clients store these keys. */
export interface BufferedRollout {
  readonly experience: Experience;
  readonly round: number;
  /** Its reward and advantage, its group's mean and deviation, its length, and whether it was cut off. */
  readonly fixed: readonly number[];
  /** Its entropy per token, and the fraction of its ratios that were clipped, when it was last trained on. */
  entropy: number;
  clipped: number;
  uses: number;
}

export function toBufferedRollouts(
  { experiences, rewards }: AdvantageGroup,
  round: number,
  maxTokens: number,
): BufferedRollout[] {
  const groupStats = [mean(rewards), sampleStd(rewards)];
  return experiences.map((experience, i) => {
    const { advantage, answer, finished = true, entropy = 0 } = experience;
    const fixed = [rewards[i], advantage, ...groupStats, answer.length / maxTokens, Number(!finished)];
    return { experience, round, fixed, entropy: entropy / answer.length, clipped: 0, uses: 0 };
  });
}

/** The bandit's input for one rollout. `bufferRounds` is how many rounds the buffer covers. */
export function computeFeatures(rollout: BufferedRollout, round: number, bufferRounds: number): number[] {
  const { fixed, entropy, clipped, uses } = rollout;
  const age = round - rollout.round;
  return [...fixed, entropy, clipped, uses / bufferRounds, age / bufferRounds];
}
