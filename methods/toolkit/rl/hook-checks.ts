import {
  checkMembers,
  FUNCTION,
  LIST,
  type MemberRule,
  OBJECT,
  optional,
  SYNC_FUNCTION,
} from '../../../shared/check-members.js';
import { mapValues } from '../../../shared/objects.js';
import type { RlHooks } from './hooks.js';

const NUMBER: MemberRule = { expected: 'a number', accepts: (value) => typeof value === 'number' };

const HOOK_RULES: Record<keyof RlHooks, MemberRule> = {
  assignPrompts: SYNC_FUNCTION,
  selectPublicPrompts: SYNC_FUNCTION,
  serverMetrics: SYNC_FUNCTION,
  updateBroadcast: SYNC_FUNCTION,
  selectPrivatePrompts: SYNC_FUNCTION,
  sampleRollouts: FUNCTION,
  scoreRollouts: FUNCTION,
  filterGroup: SYNC_FUNCTION,
  computeAdvantages: SYNC_FUNCTION,
  reweightAdvantages: SYNC_FUNCTION,
  selectExperiences: FUNCTION,
  makeMinibatches: SYNC_FUNCTION,
  loss: OBJECT,
  onExperience: SYNC_FUNCTION,
  afterUpdate: FUNCTION,
  searchedPerGroup: NUMBER,
  usesVerifier: { expected: 'true or false', accepts: (value) => typeof value === 'boolean' },
  maxResamples: NUMBER,
  companions: OBJECT,
  sharedWeights: OBJECT,
  counterNames: LIST,
};

const EXTENSION_RULES = mapValues(HOOK_RULES, optional);

/** Throws for a misspelt hook, which would leave the default in place, and for an async one that is never awaited. */
export const checkMethodHooks = (hooks: unknown, name: string) =>
  checkMembers(hooks, { ...EXTENSION_RULES, loss: OBJECT }, `The RL hooks of the method "${name}"`);

/** The same for an extension, which need not give a loss. */
export const checkExtensionHooks = (hooks: unknown, name: string) =>
  checkMembers(hooks, EXTENSION_RULES, `The RL hooks of the extension "${name}"`);
