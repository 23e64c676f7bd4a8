import { existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { readInputText } from '../../datasets/node/files.js';
import { inputError } from '../../shared/errors.js';
import { isRecord } from '../../shared/objects.js';
import { parseSettings, SettingError } from '../../shared/settings.js';
import { parseYaml } from '../../shared/yaml.js';
import { type PolicyRules, policySchema } from '../policy/policy.js';

/** Reads a site's policy. A key with no value is an error, since ignoring it would allow more than the site meant. */
export async function readPolicyFile(path: string): Promise<PolicyRules> {
  const where = (line?: number) => (line ? `${path}, line ${line}` : path);
  const { value, lineOf } = parseYaml(await readInputText(path), where);
  if (!isRecord(value)) throw inputError(`${path}: a policy is a set of keys, such as "forbid: [text]".`);
  try {
    const { anonymize, ...rules } = parseSettings(policySchema, value);
    if (!anonymize) return { ...rules, anonymize };
    const besidePolicy = (name: string) => resolve(dirname(path), name);
    const { model, entities } = anonymize;
    // `entities` may also be a name on the Hugging Face Hub.
    const entitiesFolder = entities && [besidePolicy(entities)].find(existsSync);
    return {
      ...rules,
      anonymize: { ...anonymize, model: model && besidePolicy(model), entities: entitiesFolder ?? entities },
    };
  } catch (error) {
    throw error instanceof SettingError ? inputError(`${where(lineOf(error.path))}: ${error.message}`) : error;
  }
}
