// Reads the adapter_config.json that PEFT writes.
import * as z from 'zod';
import { getErrorMessage, inputError } from '../../../shared/errors.js';
import { isRecord } from '../../../shared/objects.js';
import { parseSettings, SettingError } from '../../../shared/settings.js';
import { ALL_LINEAR, matchesTarget } from '../lora-targets.js';
import type { LoraOptions } from '../options.js';
import { CHECKPOINT_FILES } from '../saving.js';

function toPattern(source: string, context: z.RefinementCtx): RegExp {
  try {
    return new RegExp(`^(?:${source})$`);
  } catch {
    context.addIssue({ code: 'custom', message: `"${source}" is not a regular expression that Covey can read.` });
    return z.NEVER;
  }
}

/** A list of the ends of names, or a regular expression for whole names. */
const modules = z
  .union([z.array(z.string()), z.string()])
  .transform((value, context) => (Array.isArray(value) || value === ALL_LINEAR ? value : toPattern(value, context)));

const peftConfigSchema = z.object({
  peft_type: z.literal('LORA'),
  task_type: z.enum(['CAUSAL_LM', 'SEQ_CLS']).nullish(),
  base_model_name_or_path: z.string().min(1),
  revision: z.string().nullish(),
  r: z.int().positive(),
  lora_alpha: z.number().positive(),
  use_rslora: z.boolean().default(false),
  lora_dropout: z.number().min(0).lt(1).default(0),
  target_modules: modules,
  exclude_modules: modules.nullish(),
  layers_to_transform: z.union([z.int(), z.array(z.int())]).nullish(),
  modules_to_save: z.array(z.enum(['score', 'classifier'])).nullish(),
  bias: z.literal('none').optional(),
});

export type PeftConfig = z.output<typeof peftConfigSchema>;

/** Keys that make no difference to a trained adapter on Covey's decoders, or only along with a key that is refused. */
const HARMLESS_KEYS = [
  ...['peft_version', 'auto_mapping', 'inference_mode', 'runtime_config', 'fan_in_fan_out', 'layers_pattern'],
  ...['init_lora_weights', 'eva_config', 'megatron_core', 'qalora_group_size'],
];

/** The others, such as PiSSA, OLoRA and LoftQ, also change the base model's weights or the adapter's function. */
const PLAIN_INITIALIZATIONS = [true, false, 'gaussian', 'orthogonal', 'eva'];

/** PEFT writes every option that it has, and one that is not in use is null, false or empty. */
const isOff = (value: unknown) =>
  !value || ((Array.isArray(value) || isRecord(value)) && Object.keys(value).length === 0);

function checkPlainLora(config: Record<string, unknown>): void {
  const initialization = config.init_lora_weights ?? true;
  if (!PLAIN_INITIALIZATIONS.includes(initialization as string))
    throw new SettingError(
      ['init_lora_weights'],
      `"${initialization}" does not give a plain LoRA adapter of the base model. Merge it in PEFT, or convert it with the path_initial_model_for_weight_conversion of save_pretrained.`,
    );
  const unknownKey = Object.keys(config).find(
    (key) => !(key in peftConfigSchema.shape) && !HARMLESS_KEYS.includes(key) && !isOff(config[key]),
  );
  if (unknownKey) throw new SettingError([unknownKey], 'it is set, and Covey has only plain LoRA.');
}

/** `source` names the adapter in errors. */
export function parsePeftConfig(config: Record<string, unknown>, source: string): PeftConfig {
  try {
    const parsed = parseSettings(peftConfigSchema, config);
    checkPlainLora(config);
    return parsed;
  } catch (error) {
    throw inputError(
      `Covey cannot use the adapter ${source}: in its ${CHECKPOINT_FILES.adapterConfig}, ${getErrorMessage(error)}`,
    );
  }
}

function isSelected(module: string, selection: PeftConfig['exclude_modules']): boolean {
  if (selection instanceof RegExp) return selection.test(module);
  return selection === ALL_LINEAR || (selection ?? []).some((target) => matchesTarget(module, target));
}

/** The targets that adapt the same of a decoder's `projections` as PEFT would. */
function resolveTargets(config: PeftConfig, projections: readonly string[]): string[] {
  const { target_modules: targets, exclude_modules: excluded } = config;
  const layers = [config.layers_to_transform ?? []].flat();
  // PEFT applies the choice of layers only to targets that are ends of names.
  const isInLayers = (module: string) =>
    layers.length === 0 ||
    targets instanceof RegExp ||
    targets.includes(module) ||
    layers.includes(Number(/\.(\d+)\./.exec(module)?.[1]));
  const targeted = projections.filter((module) => isSelected(module, targets));
  const adapted = targeted.filter((module) => isInLayers(module) && !isSelected(module, excluded));
  if (!Array.isArray(targets) || adapted.length < targeted.length) return adapted;
  return targets.filter((target) => projections.some((module) => matchesTarget(module, target)));
}

export function toLoraOptions(config: PeftConfig, projections: readonly string[], source: string): LoraOptions {
  const { r: rank, lora_alpha: alpha } = config;
  const targets = resolveTargets(config, projections);
  if (targets.length === 0)
    throw inputError(
      `Covey cannot use the adapter ${source}: its target_modules match no projection of its base model.`,
    );
  return { rank, alpha: config.use_rslora ? alpha * Math.sqrt(rank) : alpha, targets };
}
