import * as z from 'zod';
import { exposureLimitsSchema, intentWeightsSchema } from '../../datasets/ranking/exposure-labels.js';
import type { IntentAnonyOptions } from '../../models/ranking/intent-anony/options.js';
import { inputError } from '../../shared/errors.js';
import { suggestName } from '../../shared/suggest.js';
import type { LocalModels } from '../local-models.js';
import type { Anonymized, AnonymizerStages } from './anonymizer.js';
import type { IntentAnonyModel } from './ranker.js';

/** What a site chooses for itself. */
export const anonymizerSettingsSchema = z.strictObject({
  scene: z.string().optional(),
  limits: exposureLimitsSchema.optional(),
  intents: intentWeightsSchema.optional(),
});

/** Puts together whatever stages a site has. With neither model, the rules work alone. */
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

  return async (texts: readonly string[]): Promise<Anonymized[]> => {
    const { anonymize } = await import('./anonymizer.js');
    const llmStages = chat && (await import('./llm-stages.js')).createLlmStages(chat);
    async function anonymizeAll(modelStages: AnonymizerStages = {}) {
      const stages = {
        ...modelStages,
        ...llmStages,
        detectors: [...(modelStages.detectors ?? []), ...(llmStages?.detectors ?? [])],
      };
      const results: Anonymized[] = [];
      for (const text of texts)
        results.push(await anonymize(text, stages, { ...settings, scene: scenes[sceneName ?? 'default'] }));
      return results;
    }
    if (!trained) return anonymizeAll();
    return (await engine()).scope(async (compute) =>
      anonymizeAll(await (trained.model as unknown as IntentAnonyModel).createStages(compute, trained.weights)),
    );
  };
}
