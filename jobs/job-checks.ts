import { ADAPTERS, getJobAdapter } from '../domains/index.js';
import { getJobKind, getModelKind } from '../domains/job-models.js';
import type { MethodDefinition } from '../federation/contract.js';
import type { Job } from '../federation/job.js';
import type { RankerDefinition } from '../models/ranking/ranker.js';
import { SettingError } from '../shared/settings.js';

function checkGroups(job: Job, { name, mixesModels }: MethodDefinition): void {
  const groups = job.clients.groups ?? [];
  for (const [i, group] of groups.entries()) {
    const groupError = (problem: string) => new SettingError(['clients', 'groups', i], problem);
    if (!mixesModels) throw groupError(`"${name}" needs every client to have the same model.`);
    if (getModelKind(group.model ?? job.model) !== getJobKind(job))
      throw groupError('a job cannot mix language models with classifiers or ranking models.');
    if (groups.findIndex((other) => other.name.toLowerCase() === group.name.toLowerCase()) !== i)
      throw groupError(`two groups are named "${group.name}".`);
  }
}

function checkMethodTrainsModel(job: Job, { name, trains = 'classifier', model }: MethodDefinition): void {
  if (model && job.model.name !== model) throw new SettingError(['model'], `"${name}" needs the model "${model}".`);
  const actual = getJobAdapter(job);
  if (trains === 'any' || trains === actual.kind) return;
  const { noun, modelNames } = ADAPTERS[trains];
  throw new SettingError(
    ['model'],
    `"${name}" needs ${noun}${modelNames ? `: ${modelNames}` : `, not ${actual.noun}`}.`,
  );
}

/** Throws if keys that are each valid do not go together, or do not suit the method or the kind of model. */
export function checkJobConsistency(job: Job, definition: MethodDefinition, ranker?: RankerDefinition): void {
  checkGroups(job, definition);
  checkMethodTrainsModel(job, definition);
  getJobAdapter(job).checkJob(job);
  if (job.evaluate.responses === 'exact' && job.verifier !== 'exact')
    throw new SettingError(
      ['evaluate', 'responses'],
      'it can be "exact" only with the verifier "exact", which has one right answer.',
    );
  if (ranker?.exclusive && definition.model !== ranker.name)
    throw new SettingError(
      ['method'],
      `only "${ranker.name}" can train this model. For a central run, set clients.count to 1.`,
    );
  if (definition.ownLoss && job.train.loss)
    throw new SettingError(['train', 'loss'], `"${definition.name}" has a loss of its own.`);
  if (definition.analytic && job.privacy.dp)
    throw new SettingError(
      ['privacy', 'dp'],
      'sites then withhold their statistics, which is all that this job asks for.',
    );
}
