import type * as z from 'zod';
import type { MethodNeeds } from '../../../federation/contract.js';
import { SettingError, toggleable } from '../../../shared/settings.js';
import { exploreSchema, withExploration } from '../../rl/extensions/epistemic-exploration/extension.js';
import { haDwSchema, withHaDw } from '../../rl/extensions/ha-dw/extension.js';
import { withR2m } from '../../rl/extensions/r2m/extension.js';
import { r2mSchema } from '../../rl/extensions/r2m/options.js';
import { schedulerSchema, withScheduler } from '../../rl/extensions/rollout-scheduler/extension.js';
import { sageSchema, withSage } from '../../rl/extensions/sage/extension.js';
import type { RlExtension } from './hooks.js';
import { presetTrainingDefaults, rlOptions } from './options.js';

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
