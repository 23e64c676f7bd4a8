import * as z from 'zod';
import { intentWeightsSchema } from '../../datasets/ranking/attribute-and-intent-labels.js';
import { exposureLimitsSchema } from '../../models/ranking/intent-anony/exposure-budgets.js';
import type { IntentAnonyOptions } from '../../models/ranking/intent-anony/options.js';
import { inputError } from '../../shared/errors.js';
import { suggestName } from '../../shared/suggest.js';
import type { LocalModels } from '../local-models.js';
import type { Anonymized } from './anonymize.js';
import type { IntentAnonyModel } from './ranker.js';

/** The settings in a site's policy, in the SDK's `anonymize`, and in the flags of `covey anonymize`. */
export const anonymizerSettingsSchema = z.strictObject({
  scene: z.string().optional(),
  limits: exposureLimitsSchema.optional(),
  intents: intentWeightsSchema.optional(),
  /** Whether one person wrote all the texts, so that they are read together. */
  sameAuthor: z.boolean().optional(),
});

/**
 * Returns a function that anonymizes texts with whichever models the site has. With none, it uses only rules. Texts that
 * have the same entry in `authors` are read together.
 */
export function createAnonymizer(
  { engine, trained, chat, entities }: LocalModels,
  { scene: sceneName, sameAuthor, ...settings }: z.output<typeof anonymizerSettingsSchema>,
) {
  if (trained && trained.model.options.name !== 'intent-anony')
    throw inputError(
      `Anonymizing takes a model that "intent-anony" trained, and this is "${trained.model.options.name}".`,
    );
  if (entities && !entities.types.includes('PER'))
    throw inputError(`The entity model must have the type PER, for people, and has ${entities.types.join(', ')}.`);
  const { scenes = {} } = (trained?.model.options ?? {}) as Partial<IntentAnonyOptions>;
  if (sceneName !== undefined && !Object.hasOwn(scenes, sceneName))
    throw inputError(`There is no scene "${sceneName}". ${suggestName(sceneName, Object.keys(scenes))}`);
  const scene = scenes[sceneName ?? 'default'];

  return async (
    texts: readonly string[],
    authors: readonly string[] = texts.map((_, i) => (sameAuthor ? '' : String(i))),
  ): Promise<Anonymized[]> => {
    // Every client imports this file, so the rules are loaded only when they are first used.
    const { anonymizeByAuthor, combineStages } = await import('./anonymize.js');
    const { createEntityStages } = await import('./entity-cues.js');
    const llmStages = chat && (await import('./llm-stages.js')).createLlmStages(chat);
    if (!trained && !entities) return anonymizeByAuthor(texts, authors, llmStages, { ...settings, scene });

    return (await engine()).scope(async (compute) => {
      const stages = combineStages(
        entities && createEntityStages(await entities.load(compute)),
        trained && (await (trained.model as unknown as IntentAnonyModel).createStages(compute, trained.weights)),
        llmStages,
      );
      return anonymizeByAuthor(texts, authors, stages, { ...settings, scene });
    });
  };
}
