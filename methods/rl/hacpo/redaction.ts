import type { LoadedModel } from '../../../models/index.js';
import { type Client, type Language, type Rollout, type RolloutGroup, retokenize } from '../../index.js';

/**
 * The groups as the site's filter lets them leave. A rewritten rollout is scored again, so that its log-probability, and the reward
 * that it gets, are those of the text that is sent. One that is withheld, or that no longer fits, becomes empty and unfinished.
 */
export async function redactRollouts(
  groups: readonly RolloutGroup[],
  redact: NonNullable<Client<unknown, Language>['redact']>,
  policy: LoadedModel,
  maxTokens: number,
): Promise<RolloutGroup[]> {
  const { model } = policy;
  const allRollouts = groups.flatMap(({ rollouts }) => rollouts);
  const texts = await redact(allRollouts.map(({ text }) => text));
  const changed = allRollouts.flatMap((rollout, i) => {
    const { prompt, finished } = rollout;
    const text = texts[i];
    if (text === rollout.text) return [];
    const answer = text === null ? undefined : retokenize(model, prompt, { text, finished });
    const replacement =
      answer && answer.length <= maxTokens
        ? { text: text as string, answer }
        : { text: '', answer: [model.tokenizer.end], finished: false };
    return { rollout, revised: { ...rollout, ...replacement, forced: undefined } };
  });
  const scores = await policy.score(changed.map(({ revised }) => revised));
  const replaced = new Map<Rollout, Rollout>(
    changed.map(({ rollout, revised }, i) => [rollout, { ...revised, logProbs: scores[i].logProbs }]),
  );
  return groups.map((group) => ({
    ...group,
    rollouts: group.rollouts.map((rollout) => replaced.get(rollout) ?? rollout),
  }));
}
