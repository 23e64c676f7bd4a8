import type * as z from 'zod';
import { calirSchema } from './calir/options.js';
import { elstarSchema } from './elstar/options.js';
import { fairMoeSchema } from './fair-moe/options.js';
import { intentAnonySchema } from './intent-anony/options.js';
import { lasarSchema } from './lasar/options.js';
import { preRouteSchema } from './pre-route/options.js';
import { realignSchema } from './realign/options.js';
import { tMkrSchema } from './t-mkr/options.js';
import { unifarSchema } from './unifar/options.js';
import { unpairGrSchema } from './unpair-gr/options.js';

export const rankerSchemas = [
  fairMoeSchema,
  elstarSchema,
  unifarSchema,
  tMkrSchema,
  unpairGrSchema,
  lasarSchema,
  calirSchema,
  realignSchema,
  intentAnonySchema,
  preRouteSchema,
] as const;

export type RankerOptions = z.output<(typeof rankerSchemas)[number]>;

export const isRankerOptions = (options: { name: string }): options is RankerOptions =>
  rankerSchemas.some(({ shape }) => shape.name.value === options.name);
