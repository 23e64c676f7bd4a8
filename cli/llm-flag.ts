import { type ChatOptions, parseChatOptions } from '../client/chat/open-chat.js';
import { isRecord } from '../shared/objects.js';
import { parseYaml } from '../shared/yaml.js';

/** The value of `--llm`. An endpoint's key comes from the environment, so that it stays out of the list of processes. */
export function parseLlmFlag(flag: string | undefined): ChatOptions | undefined {
  if (!flag?.trimStart().startsWith('{')) return flag;
  const { value } = parseYaml(flag, () => '--llm');
  const apiKey = process.env.COVEY_LLM_KEY;
  return parseChatOptions(apiKey && isRecord(value) ? { apiKey, ...value } : value, '--llm');
}
