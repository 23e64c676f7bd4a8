import type * as z from 'zod';
import { SettingError } from '../../shared/settings.js';
import { switched } from '../aggregation/options.js';
import type { Needs } from '../contract.js';
import { exploreSchema, exploring } from '../epistemic-exploration/exploring.js';
import { haDwSchema, reweighting } from '../ha-dw/reweighting.js';
import { r2mSchema } from '../r2m/options.js';
import { rewarding } from '../r2m/rewarding.js';
import { schedulerSchema, scheduling } from '../rollout-scheduler/scheduling.js';
import { sageSchema, searching } from '../sage/searching.js';
import { loopOptions, presetTraining } from './options.js';
import type { Improvement } from './parts.js';

/** The options of a method that learns from rewards. Any of the improvements may be switched on, alone or together. */
export const improvableOptions = loopOptions.extend({
  r2m: switched(r2mSchema),
  sage: switched(sageSchema),
  explore: switched(exploreSchema),
  haDw: switched(haDwSchema),
  scheduler: switched(schedulerSchema),
});

export type Improvable = z.output<typeof improvableOptions>;

const needs: Needs = { models: ({ r2m }) => (r2m ? ['reward'] : []) };

/** What the definitions of the methods that take these improvements have in common. */
export const improvable = { trains: 'language', mixesModels: true, needs, training: presetTraining } as const;

/** Each builds on the parts that those before it have left. */
export function improvementsIn({ r2m, sage, explore, haDw, scheduler }: Partial<Improvable>): Improvement[] {
  for (const [name, isOn] of Object.entries(r2m ? { explore, haDw } : {}))
    if (isOn)
      throw new SettingError(['method', name], "it goes by success rates, and a reward model's scores are none.");
  return [
    r2m && rewarding(r2m),
    sage && searching(sage),
    explore && exploring(explore),
    haDw && reweighting(haDw),
    scheduler && scheduling(scheduler),
  ].filter((each) => each !== undefined);
}
