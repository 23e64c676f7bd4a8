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
    return {
      ...rules,
      anonymize: anonymize && { ...anonymize, model: anonymize.model && resolve(dirname(path), anonymize.model) },
    };
  } catch (error) {
    throw error instanceof SettingError ? inputError(`${where(lineOf(error.path))}: ${error.message}`) : error;
  }
}
