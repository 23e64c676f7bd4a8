import type { z } from 'zod';
import { elstarSchema } from '../elstar/options.js';
import { fairMoeSchema } from '../fair-moe/options.js';
import { tMkrSchema } from '../t-mkr/options.js';
import { unifarSchema } from '../unifar/options.js';

export const rankerSchemas = [elstarSchema, unifarSchema, tMkrSchema, fairMoeSchema] as const;

export type RankerOptions = z.output<(typeof rankerSchemas)[number]>;

export const isRanking = (options: { name: string }): options is RankerOptions =>
  rankerSchemas.some(({ shape }) => shape.name.value === options.name);
