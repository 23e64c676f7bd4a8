import type * as z from 'zod';
import type { calirSchema } from './calir/options.js';
import type { elstarSchema } from './elstar/options.js';
import type { fairMoeSchema } from './fair-moe/options.js';
import type { intentAnonySchema } from './intent-anony/options.js';
import type { lasarSchema } from './lasar/options.js';
import type { preRouteSchema } from './pre-route/options.js';
import type { realignSchema } from './realign/options.js';
import type { tMkrSchema } from './t-mkr/options.js';
import type { unifarSchema } from './unifar/options.js';
import type { unpairGrSchema } from './unpair-gr/options.js';

/** Only for types. At run time, a job's ranker and its schema come from the plugin registry. */
export type BuiltInRankerOptions = z.output<
  | typeof calirSchema
  | typeof elstarSchema
  | typeof fairMoeSchema
  | typeof intentAnonySchema
  | typeof lasarSchema
  | typeof preRouteSchema
  | typeof realignSchema
  | typeof tMkrSchema
  | typeof unifarSchema
  | typeof unpairGrSchema
>;
