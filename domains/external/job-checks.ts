import type { Task } from '../../federation/contract.js';
import { type Job, jobSchema } from '../../federation/job.js';
import { SettingError } from '../../shared/settings.js';
import { refuseLanguageKeys } from '../job-models.js';

const CONFIG_ADVICE = "Remove it, or give it to the sites' code under model.config.";

/** Throws for a key that would change how data is read, or how a model trains or is scored, since the sites' code decides that. */
export function checkExternalJob(job: Job): void {
  refuseLanguageKeys(job);
  const defaults = jobSchema.parse({});
  for (const section of ['data', 'train', 'evaluate', 'sampling'] as const) {
    const sectionDefaults: Record<string, unknown> = defaults[section];
    for (const [key, value] of Object.entries(job[section])) {
      const isServerKey = section === 'evaluate' && key === 'every';
      if (!isServerKey && JSON.stringify(value) !== JSON.stringify(sectionDefaults[key]))
        throw new SettingError([section, key], `an external model's sites decide this themselves. ${CONFIG_ADVICE}`);
    }
  }
  const unusedKeys = {
    'server.data': job.server.data,
    public: job.public,
    arithmetic: job.arithmetic,
    verifier: job.verifier !== defaults.verifier,
    'clients.groups': job.clients.groups,
  };
  for (const [key, value] of Object.entries(unusedKeys))
    if (value) throw new SettingError(key.split('.'), 'Covey cannot run an external model, so it has no use for this.');
}

/** The fields of the tasks that sites know. An evaluation's reply depends on the job. */
const SITE_TASKS = ['train(weights): delta', 'evaluate(weights)'];

function describeTask({ name, request, reply }: Task): string {
  const call = `${name}(${Object.keys(request).join(', ')})`;
  return name === 'evaluate' ? call : `${call}: ${Object.keys(reply).join(', ')}`;
}

/** Throws if the method asks anything of a site but to train and to evaluate the shared model. */
export function checkExternalTasks({ method }: Job, tasks: readonly Task[]): void {
  if (tasks.every((task) => SITE_TASKS.includes(describeTask(task)))) return;
  throw new SettingError(
    ['method'],
    `"${method.name}" runs code of its own on each client, and the sites of an external model only train and evaluate. Choose a method that averages, such as fedavg.`,
  );
}
