import type { z } from 'zod';
import { switched } from '../aggregation/options.js';
import { exploreSchema, exploring } from '../epistemic-exploration/exploring.js';
import { haDwSchema, reweighting } from '../ha-dw/reweighting.js';
import { schedulerSchema, scheduling } from '../rollout-scheduler/scheduling.js';
import { sageSchema, searching } from '../sage/searching.js';
import { loopOptions } from './options.js';
import type { Improvement } from './parts.js';

/** The options of a method that learns from rewards. Any of the improvements may be switched on, alone or together. */
export const improvableOptions = loopOptions.extend({
  sage: switched(sageSchema),
  explore: switched(exploreSchema),
  haDw: switched(haDwSchema),
  scheduler: switched(schedulerSchema),
});

export type Improvable = z.output<typeof improvableOptions>;

/** Each builds on the parts that those before it have left. */
export const improvementsIn = ({ sage, explore, haDw, scheduler }: Partial<Improvable>): Improvement[] =>
  [
    sage && searching(sage),
    explore && exploring(explore),
    haDw && reweighting(haDw),
    scheduler && scheduling(scheduler),
  ].filter((each) => each !== undefined);
