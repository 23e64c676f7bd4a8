import type { DataSchema } from '../datasets/schema.js';
import type { MethodDefinition } from '../federation/contract.js';
import { pickBy } from '../shared/objects.js';
import type { YamlMapping } from '../shared/yaml.js';
import type { JobSuggestion } from './job-suggestion.js';

/** For a job that trains a network on a table which trees could take too. */
export const TREES_OFFER = {
  method:
    'See the others with: covey methods\nOn a table, boosted trees often do better. For their job, run covey init with --set method=boosted-trees',
};

export const PREDICTOR_COMMENTS = {
  'data.missing': 'With fill, a gap is left to the method. To leave its row out, say drop; for an error, refuse.',
};

export const suitsTrees = ({ columns, objective, reading }: DataSchema) =>
  columns !== undefined && !objective && !reading?.window && columns.every(({ type }) => type !== 'text');

/** A method with a model of its own takes no network and no training settings, and reads the columns unscaled. */
export function adaptToPredictor(
  suggestion: JobSuggestion,
  { name, options, jobDefaults }: MethodDefinition,
): JobSuggestion {
  const { data, clients } = suggestion.keys;
  const defaults = options.safeParse({}).data ?? {};
  const keys = {
    data: pickBy(data as YamlMapping, (_, key) => key !== 'scale'),
    clients,
    rounds: jobDefaults?.(defaults).rounds,
    method: { name, ...defaults },
  };
  return { ...suggestion, keys };
}
