import { findObjective, OBJECTIVES } from '../datasets/objectives/index.js';
import { ADAPTERS, getJobAdapter } from '../domains/index.js';
import { getModelKind, getModelPath, listModels } from '../domains/job-models.js';
import type { MethodDefinition } from '../federation/contract.js';
import type { Job } from '../federation/job.js';
import { checkDpSgdSettings } from '../federation/privacy/dp-sgd.js';
import { findSelectionKey, isEndless } from '../federation/schedule.js';
import type { RankerDefinition } from '../models/ranking/ranker.js';
import { hasLastRound } from '../models/training/lr-schedule.js';
import { findLossControlKey, trainSchema } from '../models/training/settings.js';
import { pluralize } from '../shared/format.js';
import { SettingError } from '../shared/settings.js';

function checkGroups(job: Job, { name, mixesModels }: MethodDefinition): void {
  const groups = job.clients.groups ?? [];
  for (const [i, group] of groups.entries()) {
    const groupError = (problem: string) => new SettingError(['clients', 'groups', i], problem);
    if (!mixesModels) throw groupError(`"${name}" needs every client to have the same model.`);
    if (groups.findIndex((other) => other.name.toLowerCase() === group.name.toLowerCase()) !== i)
      throw groupError(`two groups are named "${group.name}".`);
  }
}

function checkModelsAreOfOneKind(job: Job): void {
  const { kind, noun } = getJobAdapter(job);
  for (const [key, model] of listModels(job)) {
    const adapter = ADAPTERS[getModelKind(model)];
    if (adapter.kind !== kind)
      throw new SettingError(getModelPath(job, key), `it is ${adapter.noun}, and a job cannot mix that with ${noun}.`);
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

/** A method with a model of its own has no use for the keys that choose and train a network. */
function checkPredictorJob({ model, train }: Job, { name, predictor, analytic }: MethodDefinition): void {
  if (model.name === 'predictor' && !analytic)
    throw new SettingError(['model'], `a model of "${model.method.name}" can be evaluated, but not trained further.`);
  if (!predictor) return;
  if (model.name !== 'auto' || model.from)
    throw new SettingError(['model'], `"${name}" has a model of its own, and starts from no file. Remove this key.`);
  const defaults: Record<string, unknown> = trainSchema.parse({});
  for (const [key, value] of Object.entries(train))
    if (key !== 'earlyStopping' && JSON.stringify(value) !== JSON.stringify(defaults[key]))
      throw new SettingError(['train', key], `it is for neural networks, and "${name}" trains none. Remove this key.`);
}

function checkDpSgd(job: Job): void {
  const { sealExamples, noun } = getJobAdapter(job);
  if (job.privacy.dp?.unit && !sealExamples)
    throw new SettingError(['privacy', 'dp', 'unit'], `DP-SGD cannot train ${noun}. Only the unit "client" covers it.`);
  checkDpSgdSettings(job);
}

function checkCensoredLabels({ data }: Job, { name, analytic, fitsCensoredLabels = false }: MethodDefinition): void {
  const areCensored = findObjective(data)?.censoredLabels !== undefined;
  if (analytic || areCensored === fitsCensoredLabels) return;
  if (areCensored)
    throw new SettingError(['method'], `"${name}" cannot train on data.time and data.event. The method "cox" can.`);
  throw new SettingError(
    ['data', 'time'],
    `"${name}" needs the column of times here, and in data.event the column that has 1 for an event and 0 for a censored row.`,
  );
}

function checkSchedule({ rounds, schedule, privacy: { dp } }: Job): void {
  if (dp && isEndless(rounds) && !(dp.epsilon && dp.noiseMultiplier))
    throw new SettingError(
      ['rounds'],
      'a private run cannot go on for ever. Give privacy.dp both an epsilon and a noiseMultiplier, and it ends when that budget is spent.',
    );
  const selectionKey = findSelectionKey(schedule);
  if (dp && selectionKey)
    throw new SettingError(
      ['schedule', selectionKey],
      dp.unit
        ? 'it goes by what sites tell of their data or by how fast they are, which epsilon does not cover.'
        : 'differential privacy needs each client to be drawn independently of the others and of its own data.',
    );
}

function checkLrSchedule({ rounds: jobRounds, train: { lrSchedule } }: Job): void {
  if (!lrSchedule || !hasLastRound(lrSchedule)) return;
  const { name, warmupRounds, rounds = jobRounds } = lrSchedule;
  if (isEndless(rounds))
    throw new SettingError(
      ['train', 'lrSchedule'],
      `"${name}" decays toward a last round, and this run has none. Set train.lrSchedule.rounds, after which the rate stays as it is, or choose "inverse-sqrt".`,
    );
  if (warmupRounds >= rounds)
    throw new SettingError(
      ['train', 'lrSchedule', 'warmupRounds'],
      `it must be below the schedule's ${pluralize(rounds, 'round')}, so that a round is left for the decay.`,
    );
}

function checkLossControls({ train, privacy }: Job): void {
  const key = findLossControlKey(train);
  if (key && train.loss && !OBJECTIVES.some(({ defaultLoss }) => defaultLoss?.name === train.loss?.name))
    throw new SettingError(
      ['train', key],
      `it changes cross-entropy, and train.loss is "${train.loss.name}". Remove one of the two.`,
    );
  if (train.classWeights === 'balanced' && privacy.dp)
    throw new SettingError(
      ['train', 'classWeights'],
      'it cannot be "balanced" under differential privacy, since sites then withhold their counts. Give a weight for each class, such as { fraud: 20 }.',
    );
}

function checkValidation({ data, train, evaluate, privacy }: Job, ranker: RankerDefinition | undefined): void {
  if (!data.validationFraction && !train.earlyStopping) return;
  if (data.validationFraction === 0)
    throw new SettingError(
      ['data', 'validationFraction'],
      'early stopping needs validation rows. Raise it, or set train.earlyStopping to false.',
    );
  const path = train.earlyStopping ? ['train', 'earlyStopping'] : ['data', 'validationFraction'];
  if (privacy.dp)
    throw new SettingError(
      path,
      "differential privacy withholds the sites' scores, and its budget does not cover choosing a round by them. Set rounds instead.",
    );
  if (ranker && evaluate.on === 'validation')
    throw new SettingError(path, 'evaluate.on already scores the validation records. Remove one of the two.');
  if (ranker?.exclusive)
    throw new SettingError(
      path,
      `"${ranker.name}" holds out items of its own, for one split only. Use evaluate.on: validation.`,
    );
}

/** Throws if keys that are each valid do not go together, or do not suit the method or the kind of model. */
export function checkJobConsistency(job: Job, definition: MethodDefinition, ranker?: RankerDefinition): void {
  checkGroups(job, definition);
  checkModelsAreOfOneKind(job);
  checkDpSgd(job);
  checkSchedule(job);
  checkLrSchedule(job);
  checkPredictorJob(job, definition);
  checkMethodTrainsModel(job, definition);
  getJobAdapter(job).checkJob(job);
  checkCensoredLabels(job, definition);
  checkLossControls(job);
  checkValidation(job, ranker);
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
  const trainingKey =
    findLossControlKey(job.train) ?? (['loss', 'earlyStopping'] as const).find((key) => job.train[key]);
  if (definition.analytic && trainingKey)
    throw new SettingError(['train', trainingKey], `"${definition.name}" trains nothing.`);
  if (definition.analytic && job.privacy.dp)
    throw new SettingError(
      ['privacy', 'dp'],
      'sites then withhold their statistics, which is all that this job asks for.',
    );
}
