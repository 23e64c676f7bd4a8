import * as z from 'zod';
import { labelSkewOptions } from '../../index.js';

const steps = z.int().min(0);
const strength = z.number().min(0).max(1e6);
const rate = z.number().positive().max(1e6);

/** The numbered steps are those of docs/methods/fedpdm.md. */
export const fedPdmOptions = labelSkewOptions.extend({
  /** Step 2: the weights of aligning real features with generated ones, and of classifying generated ones. */
  guidance: z
    .strictObject({
      align: strength.default(0),
      replay: strength.default(1),
    })
    .prefault({}),
  /** Whether the denoiser tells apart the features of clients whose models differ. */
  conditionOnModel: z.boolean().optional(),
  /** Step 3. `hidden` defaults to the feature width. */
  denoiser: z
    .strictObject({
      hidden: z.int().min(1).max(65536).optional(),
      steps: steps.default(100),
      batchSize: z.int().positive().default(64),
      lr: rate.default(1e-3),
    })
    .prefault({}),
  /** Step 4. The margin's unit is the median distance between neighbouring real features. */
  penalty: z.strictObject({ weight: strength.default(10), margin: strength.default(1.5) }).prefault({}),
  /** The deviation of noise that is added to the features before step 3. */
  featureNoise: strength.default(0),
  /** `presence` tells the server only which classes a client has. */
  classCounts: z.enum(['exact', 'presence']).default('exact'),
  /** Step 6. */
  correction: z.strictObject({ steps: steps.default(50), lr: rate.default(3e-4) }).prefault({}),
  /** Step 7. `gaussian` is the weight of matching each class's mean and variance. */
  distillation: z
    .strictObject({
      steps: steps.default(50),
      lr: rate.default(3e-4),
      temperature: rate.default(2),
      gaussian: strength.default(1),
    })
    .prefault({}),
});

export type FedPdmOptions = z.output<typeof fedPdmOptions>;
