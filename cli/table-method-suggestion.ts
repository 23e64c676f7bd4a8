import type { DataSchema } from '../datasets/schema.js';
import type { MethodDefinition } from '../federation/contract.js';
import { MIN_SUMMANDS } from '../federation/secure/parameters.js';
import { pickBy } from '../shared/objects.js';
import type { YamlMapping } from '../shared/yaml.js';
import { getClientCount, type JobSuggestion } from './job-suggestion.js';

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

const REGRESSION_METHODS = ['glm', 'cox'];

/**
 * Without secure aggregation, sites leave their rare rows out of a regression. A partition that is skewed by the outcome
 * would make outcomes rare too, and would bias a Cox model, whose strata are the clients.
 */
function adaptToRegression(keys: YamlMapping, clientCount = 0): YamlMapping {
  const { partition, ...data } = keys.data as YamlMapping;
  return {
    ...keys,
    data: { ...data, testFraction: 0.2, partition: keys.clients ? { name: 'iid' } : partition },
    privacy: clientCount >= MIN_SUMMANDS ? { secureAggregation: true } : undefined,
  };
}

/** A method with a model of its own takes no network and no training settings, and reads the columns unscaled. */
export function adaptToPredictor(
  suggestion: JobSuggestion,
  { name, options, jobDefaults }: MethodDefinition,
  written: YamlMapping,
): JobSuggestion {
  const { data, clients } = suggestion.keys;
  const defaults = options.safeParse({}).data ?? {};
  const keys = {
    data: pickBy(data as YamlMapping, (_, key) => key !== 'scale'),
    clients,
    rounds: jobDefaults?.(defaults).rounds,
    method: { name, ...defaults },
  };
  if (!REGRESSION_METHODS.includes(name)) return { ...suggestion, keys };
  return { ...suggestion, keys: adaptToRegression(keys, getClientCount(suggestion, written)) };
}
