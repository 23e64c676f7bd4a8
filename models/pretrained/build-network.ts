import { inputError } from '../../shared/errors.js';
import { isRecord } from '../../shared/objects.js';
import { SettingError } from '../../shared/settings.js';
import type { TransformersConfig } from '../language/architecture.js';
import { checkKnownKeys } from '../language/config-keys.js';
import { expandTargets, matchesTarget } from '../language/lora-targets.js';
import type { LoraOptions } from '../language/options.js';
import { withLora } from '../language/transformer-layers.js';
import { chain } from '../nn/stages.js';
import { bert, distilbert, roberta, xlmRoberta } from './bert.js';
import type { BuildContext, EncoderFamily, EncoderParts } from './family.js';
import type { EncoderConfigs, EncoderOptions, PretrainedNetwork } from './network.js';
import { TIMM_ARCHITECTURE_NAMES, timmResNet, transformersResNet } from './resnet.js';
import { dinov2, vit } from './vit.js';

/** By `model_type`. */
const FAMILIES = new Map([
  ['bert', bert],
  ['distilbert', distilbert],
  ['roberta', roberta],
  ['xlm-roberta', xlmRoberta],
  ['resnet', transformersResNet],
  ['vit', vit],
  ['dinov2', dinov2],
]);

const isTimmConfig = (config: TransformersConfig) => 'pretrained_cfg' in config;

/** Whether a `config.json` is timm's, or of a family of encoders that Covey has. */
export const isEncoderConfig = (config: unknown): boolean =>
  isRecord(config) && (isTimmConfig(config) || FAMILIES.has(String(config.model_type)));

function findFamily(config: TransformersConfig, source: string): EncoderFamily {
  const unknownError = (architecture: unknown, known: readonly string[]) =>
    inputError(
      `Covey cannot run ${source}: its architecture is "${architecture ?? 'not given'}", and Covey has ${known.join(', ')}. Export another to ONNX, and name that file.`,
    );
  if (isTimmConfig(config)) {
    if (TIMM_ARCHITECTURE_NAMES.includes(String(config.architecture))) return timmResNet;
    throw unknownError(config.architecture, TIMM_ARCHITECTURE_NAMES);
  }
  const family = FAMILIES.get(String(config.model_type));
  if (!family) throw unknownError(config.model_type, [...FAMILIES.keys()]);
  return family;
}

function buildWithLora(build: (adapt: BuildContext['adapt']) => EncoderParts, lora?: LoraOptions) {
  const linearModules: string[] = [];
  const plain = build((module, layer) => {
    linearModules.push(module);
    return layer;
  });
  if (!lora) return { ...plain, loraModules: [] };
  if (linearModules.length === 0)
    throw inputError(`model.lora: the backbone of a ${plain.className} has no linear layers to adapt. Leave it out.`);
  const targets = expandTargets(lora.targets ?? plain.loraTargets, linearModules);
  const loraModules = linearModules.filter((module) => targets.some((target) => matchesTarget(module, target)));
  const adapted = build((module, layer) =>
    loraModules.includes(module) ? withLora(layer, lora.rank, lora.alpha / lora.rank, lora.dropout) : layer,
  );
  return { ...adapted, loraModules };
}

/** Checkpoints that were converted from TensorFlow call a LayerNorm's tensors gamma and beta. */
const toLegacyName = (tensor: string) =>
  tensor.replace(/LayerNorm\.weight$/, 'LayerNorm.gamma').replace(/LayerNorm\.bias$/, 'LayerNorm.beta');

function listStoredNames({ library, className, prefix }: EncoderParts, config: TransformersConfig, tensor: string) {
  if (tensor.startsWith(prefix))
    return [...new Set([tensor, tensor.slice(prefix.length)].flatMap((name) => [name, toLegacyName(name)]))];
  // A head for another task, such as tagging tokens, may have the same names.
  const hasOtherHead = library === 'transformers' && String(config.architectures ?? className) !== className;
  return hasOtherHead ? [] : [tensor];
}

/** Throws unless Covey implements all that the configs say. `source` names the checkpoint in errors. */
export function buildPretrainedNetwork(
  configs: EncoderConfigs,
  { lora, ...options }: EncoderOptions,
  source: string,
): PretrainedNetwork {
  const { config } = configs;
  const family = findFamily(config, source);
  checkKnownKeys(config, family.keys, source);
  const build = (adapt: BuildContext['adapt']) => {
    try {
      return family.build({ ...options, configs, adapt });
    } catch (error) {
      if (!(error instanceof SettingError)) throw error;
      const isInConfig = error.path.length > 0 && !String(error.path[0]).endsWith('.json');
      throw inputError(`Covey cannot run ${source}: ${isInConfig ? 'in its config.json, ' : ''}${error.message}`);
    }
  };
  const parts = buildWithLora(build, lora);
  const { library, className, preprocessing, width, loraModules } = parts;
  const stages = [...parts.backbone, ...parts.head];
  return {
    ...chain(stages),
    library,
    className,
    preprocessing,
    width,
    loraModules,
    stages,
    backboneStageCount: parts.backbone.length,
    backbone: chain(parts.backbone),
    head: chain(parts.head),
    listStoredNames: (tensor) => listStoredNames(parts, config, tensor),
  };
}
