import type * as z from 'zod';
import { SettingError } from '../../shared/settings.js';
import { toggleable } from '../aggregation/options.js';
import type { MethodNeeds } from '../contract.js';
import { exploreSchema, withExploration } from '../epistemic-exploration/exploring.js';
import { haDwSchema, withHaDw } from '../ha-dw/reweighting.js';
import { r2mSchema } from '../r2m/options.js';
import { withR2m } from '../r2m/rewarding.js';
import { schedulerSchema, withScheduler } from '../rollout-scheduler/scheduling.js';
import { sageSchema, withSage } from '../sage/searching.js';
import { presetTrainingDefaults, rlOptions } from './options.js';
import type { RlExtension } from './parts.js';

/** The options of a method that learns from rewards. Any of the improvements may be switched on, alone or together. */
export const extensibleOptions = rlOptions.extend({
  r2m: toggleable(r2mSchema),
  sage: toggleable(sageSchema),
  explore: toggleable(exploreSchema),
  haDw: toggleable(haDwSchema),
  scheduler: toggleable(schedulerSchema),
});

export type ExtensibleOptions = z.output<typeof extensibleOptions>;

const needs: MethodNeeds = { models: ({ r2m }) => (r2m ? ['reward'] : []) };

/** What the definitions of the methods that take these improvements have in common. */
export const extensible = { trains: 'language', mixesModels: true, needs, training: presetTrainingDefaults } as const;

/** Each builds on the parts that those before it have left. */
export function createExtensions({ r2m, sage, explore, haDw, scheduler }: Partial<ExtensibleOptions>): RlExtension[] {
  for (const [name, isOn] of Object.entries(r2m ? { explore, haDw } : {}))
    if (isOn)
      throw new SettingError(['method', name], "it goes by success rates, and a reward model's scores are none.");
  return [
    r2m && withR2m(r2m),
    sage && withSage(sage),
    explore && withExploration(explore),
    haDw && withHaDw(haDw),
    scheduler && withScheduler(scheduler),
  ].filter((extension) => extension !== undefined);
}
