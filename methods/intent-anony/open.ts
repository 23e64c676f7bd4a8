import * as z from 'zod';
import { intentsSchema, limitsSchema } from '../../datasets/ranking/exposure.js';
import { inputError } from '../../shared/errors.js';
import { suggest } from '../../shared/suggest.js';
import type { Means } from '../ranking/ranker.js';
import type { Anonymized, Stages } from './anonymizer.js';
import type { IntentAnony } from './model.js';
import type { Options } from './options.js';

/** What a site chooses for itself. */
export const termsSchema = z.strictObject({
  scene: z.string().optional(),
  limits: limitsSchema.optional(),
  intents: intentsSchema.optional(),
});

/** Puts together whatever stages a site has. With neither model, the rules work alone. */
export function anonymizerOf(
  { engine, trained, chat }: Means,
  { scene: name, ...terms }: z.output<typeof termsSchema>,
) {
  if (trained && trained.model.options.name !== 'intent-anony')
    throw inputError(
      `Anonymizing takes a model that "intent-anony" trained, and this is "${trained.model.options.name}".`,
    );
  const { scenes = {} } = (trained?.model.options ?? {}) as Partial<Options>;
  if (name !== undefined && !Object.hasOwn(scenes, name))
    throw inputError(`There is no scene "${name}". ${suggest(name, Object.keys(scenes))}`);

  return async (texts: readonly string[]): Promise<Anonymized[]> => {
    const { anonymize } = await import('./anonymizer.js');
    const large = chat && (await import('./chat-stages.js')).chatStages(chat);
    async function allWith(small: Stages = {}) {
      const stages = { ...small, ...large, detectors: [...(small.detectors ?? []), ...(large?.detectors ?? [])] };
      const results: Anonymized[] = [];
      for (const text of texts)
        results.push(await anonymize(text, stages, { ...terms, scene: scenes[name ?? 'default'] }));
      return results;
    }
    if (!trained) return allWith();
    return (await engine()).scope(async (compute) =>
      allWith(await (trained.model as unknown as IntentAnony).stagesWith(compute, trained.weights)),
    );
  };
}
