import * as z from 'zod';

const steps = z.int().min(0);
const strength = z.number().min(0).max(1e6);
const rate = z.number().positive().max(1e6);

export const options = z.strictObject({
  guidance: z
    .strictObject({
      align: strength.default(0),
      replay: strength.default(1),
    })
    .prefault({}),
  denoiser: z
    .strictObject({
      hidden: z.int().min(1).max(65536).optional(),
      steps: steps.default(100),
      batchSize: z.int().positive().default(64),
      lr: rate.default(1e-3),
    })
    .prefault({}),
  penalty: z.strictObject({ weight: strength.default(10), margin: strength.default(1.5) }).prefault({}),
  featureNoise: strength.default(0),
  classCounts: z.enum(['exact', 'presence']).default('exact'),
  correction: z.strictObject({ steps: steps.default(50), lr: rate.default(3e-4) }).prefault({}),
  distillation: z
    .strictObject({
      steps: steps.default(50),
      lr: rate.default(3e-4),
      temperature: rate.default(2),
      gaussian: strength.default(1),
    })
    .prefault({}),
});

export type FedPdmOptions = z.output<typeof options>;
