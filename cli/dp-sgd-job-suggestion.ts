// What `covey init` writes for a table under `privacy.dp.unit`.

import { privacySchema } from '../federation/aggregation/options.js';
import { DEFAULT_SAMPLE_RATE } from '../federation/privacy/dp-sgd.js';
import type { YamlMapping } from '../shared/yaml.js';
import { getClientCount, type JobSuggestion } from './job-suggestion.js';

const DECLARATIONS_NOTE =
  'Sites will send no statistics. Before real sites join, give each number or date a range and each category its values, and for a regression set data.labelRange. Take them from common knowledge, and not from this data.';

/**
 * Every step spends privacy and noise is added to every weight, so this is a small model that trains for few rounds.
 * Returns nothing if the job has no DP-SGD.
 */
export function adaptToDpSgd(suggestion: JobSuggestion, written: YamlMapping): JobSuggestion | undefined {
  const { unit, sampleRate = DEFAULT_SAMPLE_RATE } = privacySchema.safeParse(written.privacy).data?.dp ?? {};
  const { keys, train, notes } = suggestion;
  if (!unit || train.kind !== 'table') return undefined;
  const units = unit === 'entity' ? new Set(train.entities).size : train.labels.length;
  const batchSize = Math.max(1, Math.round((sampleRate * units) / (getClientCount(suggestion, written) ?? 1)));
  const settings = {
    rounds: 10,
    method: 'fedavg',
    model: 'linear',
    train: { batchSize, optimizer: { name: 'sgd', lr: 0.3, momentum: 0 } },
  };
  const batchNote = `train.batchSize should be about ${sampleRate} times a typical site's ${unit === 'entity' ? 'entities' : 'rows'}.`;
  return { ...suggestion, keys: { ...keys, ...settings }, notes: [...notes, DECLARATIONS_NOTE, batchNote] };
}
