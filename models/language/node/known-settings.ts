import { inputError } from '../../../shared/errors.js';
import type { TransformersConfig } from '../architecture.js';
import { checkKnownKeys } from '../config-keys.js';
import { FAMILIES } from '../families.js';

/** The classes of transformers that are the decoder alone, or with a head that Covey has. */
const KNOWN_CLASS = /(ForCausalLM|LMHeadModel|ForSequenceClassification)$|^(?!.*For[A-Z]).*Model$/;

/** Throws unless Covey knows all that a config says. The config must be one that `parseArchitecture` accepts. */
export function checkKnownSettings(config: TransformersConfig, source: string): void {
  const familyKeys = FAMILIES.get(config.model_type as string)?.keys ?? [];
  checkKnownKeys(config, familyKeys, source);
  const unknownClass = [config.architectures ?? []].flat().find((name) => !KNOWN_CLASS.test(String(name)));
  if (unknownClass)
    throw inputError(`Covey cannot run ${source}: it is a ${unknownClass}, whose head Covey does not have.`);
}
