import * as z from 'zod';
import { intentWeightsSchema } from '../../datasets/ranking/attribute-and-intent-labels.js';
import { exposureLimitsSchema } from '../../models/ranking/intent-anony/exposure-budgets.js';
import type { IntentAnonyOptions } from '../../models/ranking/intent-anony/options.js';
import { inputError } from '../../shared/errors.js';
import { suggestName } from '../../shared/suggest.js';
import type { LocalModels } from '../local-models.js';
import type { Anonymized, AnonymizerStages } from './anonymize.js';
import type { IntentAnonyModel } from './ranker.js';

/** The settings in a site's policy, in the SDK's `anonymize`, and in the flags of `covey anonymize`. */
export const anonymizerSettingsSchema = z.strictObject({
  scene: z.string().optional(),
  limits: exposureLimitsSchema.optional(),
  intents: intentWeightsSchema.optional(),
});

/** Returns a function that anonymizes texts with whichever models the site has. With none, it uses only rules. */
export function createAnonymizer(
  { engine, trained, chat }: LocalModels,
  { scene: sceneName, ...settings }: z.output<typeof anonymizerSettingsSchema>,
) {
  if (trained && trained.model.options.name !== 'intent-anony')
    throw inputError(
      `Anonymizing takes a model that "intent-anony" trained, and this is "${trained.model.options.name}".`,
    );
  const { scenes = {} } = (trained?.model.options ?? {}) as Partial<IntentAnonyOptions>;
  if (sceneName !== undefined && !Object.hasOwn(scenes, sceneName))
    throw inputError(`There is no scene "${sceneName}". ${suggestName(sceneName, Object.keys(scenes))}`);
  const scene = scenes[sceneName ?? 'default'];

  return async (texts: readonly string[]): Promise<Anonymized[]> => {
    // Every client imports this file, so the lexicon is loaded only when it is first used.
    const { anonymize } = await import('./anonymize.js');
    const llmStages = chat && (await import('./llm-stages.js')).createLlmStages(chat);
    async function anonymizeAll(modelStages: AnonymizerStages = {}) {
      const stages = {
        ...modelStages,
        ...llmStages,
        detectors: [...(modelStages.detectors ?? []), ...(llmStages?.detectors ?? [])],
      };
      const results: Anonymized[] = [];
      for (const text of texts) results.push(await anonymize(text, stages, { ...settings, scene }));
      return results;
    }
    if (!trained) return anonymizeAll();
    const model = trained.model as unknown as IntentAnonyModel;
    return (await engine()).scope(async (compute) => anonymizeAll(await model.createStages(compute, trained.weights)));
  };
}
