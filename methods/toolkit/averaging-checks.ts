// A hook that is misspelt, or whose result is not what `averaging` reads, would leave plain FedAvg with no sign of it.

import { formatShape } from '../../kernels/graph/shape.js';
import { Tensor } from '../../kernels/graph/tensor.js';
import { trainSchema } from '../../models/training/settings.js';
import {
  ANYTHING,
  checkMembers,
  describeValue,
  FUNCTION,
  type MemberRule,
  OBJECT,
  optional,
  SYNC_FUNCTION,
} from '../../shared/check-members.js';
import { inputError } from '../../shared/errors.js';
import { mapValues } from '../../shared/objects.js';
import { describeSpec, isTensor, sameSpec, type Tensors } from '../../shared/tensor/tensor.js';
import type { AveragingHooks, ClientSelector, LocalUpdate } from './averaging-hooks.js';

type LocalFitOptions = ReturnType<NonNullable<AveragingHooks['localFitOptions']>>;

const HOOK_RULES: Record<keyof AveragingHooks, MemberRule> = {
  localFitOptions: optional(SYNC_FUNCTION),
  serverStep: optional(SYNC_FUNCTION),
  clientSelector: optional(OBJECT),
  createLocalUpdate: optional(SYNC_FUNCTION),
};

const SELECTOR_RULES: Record<keyof ClientSelector, MemberRule> = {
  fields: OBJECT,
  measure: FUNCTION,
  selectClients: SYNC_FUNCTION,
};

const UPDATE_RULES: Record<keyof LocalUpdate, MemberRule> = {
  task: OBJECT,
  prepareRequest: optional(SYNC_FUNCTION),
  computeDelta: optional(SYNC_FUNCTION),
};

const FIT_OPTION_RULES: Record<keyof LocalFitOptions, MemberRule> = {
  penalty: optional(SYNC_FUNCTION),
  constants: optional(OBJECT),
  settings: optional(OBJECT),
  weights: optional(OBJECT),
  random: optional(OBJECT),
  optimizerState: optional(OBJECT),
  memory: optional(OBJECT),
  pinned: optional(OBJECT),
};

/** `settings` replace all of the job's `train` keys, so those that a resolved job always has must be there. */
const SETTINGS_RULES = mapValues(trainSchema.shape, (schema) => ({
  expected: 'valid in a job\'s "train"; start from ...setup.job.train',
  accepts: (value: unknown) =>
    value === undefined ? schema.parse(value) === undefined : schema.safeParse(value).success,
}));

function checkFitOptions(options: LocalFitOptions, owner: string): LocalFitOptions {
  checkMembers(options, FIT_OPTION_RULES, `The result of localFitOptions in ${owner}`);
  const { settings, penalty } = options;
  if (settings) checkMembers(settings, SETTINGS_RULES, `The settings from localFitOptions in ${owner}`);
  if (!penalty) return options;
  return {
    ...options,
    penalty(step) {
      const term: unknown = penalty(step);
      if (term instanceof Tensor && term.rank === 0) return term;
      const actual = term instanceof Tensor ? formatShape(term.shape) : describeValue(term);
      throw inputError(`The penalty in ${owner} must return a tensor of shape [], not ${actual}.`);
    },
  };
}

function checkServerStep(result: { step: Tensors }, delta: Tensors, owner: string): void {
  checkMembers(result, { step: OBJECT, memory: ANYTHING }, `The result of serverStep in ${owner}, { step, memory }`);
  const tensorRules = mapValues(delta, (spec) => ({
    expected: `a tensor of ${describeSpec(spec)}`,
    accepts: (value: unknown) => isTensor(value) && sameSpec(value, spec),
  }));
  checkMembers(result.step, tensorRules, `The step from serverStep in ${owner}`);
}

/** Checks the hooks, and returns hooks that check their results. `owner` is such as `the method "fedprox"`. */
export function withHookChecks(hooks: AveragingHooks, owner: string): AveragingHooks {
  checkMembers(hooks, HOOK_RULES, `The averaging hooks of ${owner}`);
  const { localFitOptions, serverStep, clientSelector, createLocalUpdate } = hooks;
  const checked = { ...hooks };
  if (clientSelector)
    checkMembers(clientSelector, SELECTOR_RULES, `The clientSelector in ${owner}`, { allowOthers: true });
  if (localFitOptions) checked.localFitOptions = (weights) => checkFitOptions(localFitOptions(weights), owner);
  if (serverStep) {
    checked.serverStep = (delta, memory) => {
      const result = serverStep(delta, memory);
      checkServerStep(result, delta, owner);
      return result;
    };
  }
  if (createLocalUpdate) {
    checked.createLocalUpdate = (fitOptions) => {
      const update = createLocalUpdate(fitOptions);
      checkMembers(update, UPDATE_RULES, `The result of createLocalUpdate in ${owner}`);
      return update;
    };
  }
  return checked;
}
