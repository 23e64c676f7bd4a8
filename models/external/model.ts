import * as z from 'zod';
import { formatNameList } from '../../shared/format.js';
import { compareNames } from '../../shared/objects.js';
import { toPrintable } from '../../shared/printable.js';
import { describeSpec, type Role, roles, sameSpec, type TensorSpecs } from '../../shared/tensor/tensor.js';

export const MAX_METRICS = 64;
/** The server reports these itself. */
const SERVER_METRICS = ['examples', 'epsilon', 'noiseMultiplier', 'clipNorm', 'clippedValues', 'staleness', 'bytesUp'];

export const metricNameSchema = z
  .string()
  .regex(/^[A-Za-z][\w./@ -]{0,63}$/, 'a name has up to 64 letters, digits, spaces or _./@-, and starts with a letter.')
  .refine((name) => !SERVER_METRICS.includes(name), 'the server has a metric of that name.');

/** A job's `model: external`. */
export const externalOptionsSchema = z.strictObject({
  name: z.literal('external'),
  /** A safetensors file of starting weights. By default one site sends its own. */
  from: z.string().min(1).optional(),
  /** The only metrics that sites send, beside the losses. */
  metrics: z.array(metricNameSchema).max(MAX_METRICS).optional(),
  /** Settings for the sites' own code. The server does not read them. */
  config: z.record(z.string(), z.json()).optional(),
});

export type ExternalOptions = z.output<typeof externalOptionsSchema>;

/** Payloads and JavaScript's objects give these keys a meaning of their own. */
const RESERVED_TENSOR_NAMES = ['', '$tensor', '__metadata__', '__proto__'];

const tensorSpecSchema = z.object({
  dtype: z.enum(['float32', 'int32']),
  shape: z.array(z.int().nonnegative()),
  role: z.enum(roles).optional(),
});

/** A site describes its model in this form too, with no roles. */
export const externalSchema = z.object({
  kind: z.literal('external'),
  /** A secure sum lays the tensors out in this order. */
  tensors: z.record(z.string(), tensorSpecSchema),
  /** If a site sent the starting weights: the blob that keeps them until round 1 is committed. */
  startDigest: z.string().optional(),
});

export type ExternalSchema = Omit<z.output<typeof externalSchema>, 'tensors'> & { readonly tensors: TensorSpecs };

/** A model that only its sites can run. The server knows its tensors, and nothing of what they compute. */
export interface ExternalModel {
  readonly kind: 'external';
  readonly options: ExternalOptions;
  readonly tensors: TensorSpecs;
  /** Whether the sites' metrics travel in a secure sum. */
  readonly sumsMetrics: boolean;
}

/** BatchNorm's running statistics, as PyTorch, Keras and Flax name them. */
const STATISTIC_NAME = /(running|moving)_(mean|var|variance)(:0)?$|(^|[./])batch_stats[./]/;

function inferRole(name: string, dtype: string): Role {
  if (dtype === 'int32') return 'counter';
  return STATISTIC_NAME.test(name) ? 'statistic' : 'trainable';
}

/** The tensors are sorted, so that the schema is the same whichever file or site they come from. */
export function createExternalSchema(tensors: TensorSpecs): ExternalSchema {
  const names = Object.keys(tensors).sort(compareNames);
  const specs = names.map((name) => {
    const { dtype, shape } = tensors[name];
    return [name, { dtype, shape, role: inferRole(name, dtype) }];
  });
  return { kind: 'external', tensors: Object.fromEntries(specs) };
}

/** Why tensors of these names cannot be a model, if they cannot. */
export function findNameProblem(names: readonly string[]): string | undefined {
  if (names.length === 0) return 'it has no tensors';
  const reserved = names.find((name) => RESERVED_TENSOR_NAMES.includes(name));
  return reserved === undefined ? undefined : `a tensor cannot be named "${reserved}"`;
}

const quote = (names: readonly string[]) => toPrintable(formatNameList(names.map((name) => `"${name}"`)));

/** How a site's tensors differ from those that are expected, if they do. */
export function findTensorMismatch(actual: TensorSpecs, expected: TensorSpecs): string | undefined {
  const missing = Object.keys(expected).filter((name) => !Object.hasOwn(actual, name));
  const extra = Object.keys(actual).filter((name) => !Object.hasOwn(expected, name));
  const problems = [
    ...(missing.length > 0 ? [`lacks ${quote(missing)}`] : []),
    ...(extra.length > 0 ? [`has ${quote(extra)} in addition`] : []),
  ];
  if (problems.length > 0) return `it ${problems.join(', and ')}`;
  const name = Object.keys(expected).find((each) => !sameSpec(actual[each], expected[each]));
  return name && `its ${quote([name])} is ${describeSpec(actual[name])}, not ${describeSpec(expected[name])}`;
}
