import * as z from 'zod';

/** A job's `train.earlyStopping`. `true` takes every default, `false` turns it off, and a bare name is the metric. */
export const earlyStoppingSchema = z.preprocess(
  (value) => {
    if (typeof value === 'boolean') return value ? {} : undefined;
    return typeof value === 'string' ? { metric: value } : value;
  },
  z
    .strictObject({
      /** A metric of the validation rows, such as `auc`. By default the usual one for the job. */
      metric: z.string().min(1).optional(),
      /** By default `min` for a loss or an error, and otherwise `max`. */
      mode: z.enum(['min', 'max']).optional(),
      /** The run stops after this many evaluations in a row with no improvement. */
      patience: z
        .union([z.int().positive(), z.literal('forever')], {
          error: 'it must be a whole number above 0, or "forever".',
        })
        .default(5),
      /** A change must be larger than this to count as an improvement. */
      minDelta: z.number().min(0).default(0),
    })
    .optional(),
);

export type EarlyStoppingOptions = NonNullable<z.output<typeof earlyStoppingSchema>>;

/** What `data.validationFraction` is in a job that stops early and does not give it. */
export const DEFAULT_VALIDATION_FRACTION = 0.1;
