// `train: { epochs: 2 }` replaces all of `train`, as with `--set`. It is easily written for `train.epochs: 2`, and the arms
// then differ in more than their author meant.
import { DEFAULT_JOB } from '../../jobs/default-job.js';
import { getIn, needsEmbeddedData } from '../../jobs/node/job-file.js';
import { inputError } from '../../shared/errors.js';
import { isRecord } from '../../shared/objects.js';
import type { YamlMapping } from '../../shared/yaml.js';
import { describeArm, listTrials } from './design.js';
import type { Experiment } from './experiment-file.js';
import { mergeSettings } from './plan.js';

/** The dotted keys that `before` has and `after` lacks. A choice of another name is meant to lose the old one's options. */
function listLostKeys(before: unknown, after: unknown, key: string): string[] {
  if (!isRecord(before) || after === null) return [];
  const kept = isRecord(after) ? after : { name: after };
  if (before.name !== undefined && kept.name !== undefined && before.name !== kept.name) return [];
  return Object.entries(before).flatMap(([name, value]) =>
    Object.hasOwn(kept, name) ? listLostKeys(value, kept[name], `${key}.${name}`) : [`${key}.${name}`],
  );
}

function* listReplacements(base: YamlMapping, overrides: readonly YamlMapping[]) {
  let job = base;
  for (const [key, value] of overrides.flatMap(Object.entries)) {
    const lostKeys = listLostKeys(getIn(job, key.split('.')), value, key);
    if (lostKeys.length > 0) yield { key, lostKeys };
    job = mergeSettings([job, { [key]: value }]);
  }
}

/** Warns of each setting that drops earlier ones. Throws if one drops the data, since the trial would run on the default job's. */
export function checkReplacedSettings(experiment: Experiment): string[] {
  const warningByProblem = new Map<string, string>();
  for (const { cell, arm, settings } of listTrials({ ...experiment, seeds: experiment.seeds.slice(0, 1) })) {
    const [job, ...overrides] = settings;
    const usesDefaultJob = needsEmbeddedData(mergeSettings(settings));
    const trialName = describeArm(experiment, { cell, arm });
    const base = mergeSettings(usesDefaultJob ? [DEFAULT_JOB, job] : [job]);
    for (const { key, lostKeys } of listReplacements(base, overrides)) {
      const problem = `"${key}" is replaced as a whole, which drops ${lostKeys.join(', ')}. To change one key, write it with dots: "${key}.KEY: VALUE".`;
      if (usesDefaultJob && lostKeys.some((lost) => lost === 'data.path' || lost === 'data.generate'))
        throw inputError(`${experiment.path}, in "${trialName}": ${problem}`);
      if (!warningByProblem.has(problem)) warningByProblem.set(problem, `In "${trialName}", ${problem}`);
    }
  }
  return [...warningByProblem.values()];
}
