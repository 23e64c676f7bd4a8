import * as z from 'zod';
import {
  EXPOSURE_LEVELS,
  type ExposureLevel,
  INTENTS,
  type Intent,
  type IntentWeights,
  PERSONAL_ATTRIBUTES,
  type PersonalAttribute,
} from '../../../datasets/ranking/attribute-and-intent-labels.js';

/** For each attribute, the most precise level at which a text may reveal it. */
export type ExposureBudgets = Readonly<Record<PersonalAttribute, ExposureLevel>>;

/** Budgets for only some attributes. */
export const exposureLimitsSchema = z.partialRecord(z.enum(PERSONAL_ATTRIBUTES), z.enum(EXPOSURE_LEVELS));
export type ExposureLimits = z.output<typeof exposureLimitsSchema>;

/** A scene, such as a clinic's forum, overrides some cells of `BUDGET_MATRIX`. */
export const sceneSchema = z.partialRecord(z.enum(INTENTS), exposureLimitsSchema);
export type Scene = z.output<typeof sceneSchema>;

/** Each intent's budgets, in the order of `PERSONAL_ATTRIBUTES`. */
const BUDGET_MATRIX: Readonly<Record<Intent, readonly ExposureLevel[]>> = {
  expression: ['L1', 'L1', 'L1', 'L1', 'L1', 'L0', 'L0', 'L0'],
  social: ['L1', 'L1', 'L1', 'L1', 'L2', 'L1', 'L1', 'L0'],
  professional: ['L0', 'L2', 'BAN', 'L2', 'BAN', 'L1', 'BAN', 'L0'],
  information: ['L0', 'L1', 'BAN', 'L1', 'L0', 'L1', 'L0', 'L0'],
  disclosure: ['L0', 'BAN', 'BAN', 'L0', 'L0', 'BAN', 'BAN', 'BAN'],
};

const ACTIVE_INTENT_THRESHOLD = 0.2;

export const exceedsLevel = (level: ExposureLevel, limit: ExposureLevel) =>
  EXPOSURE_LEVELS.indexOf(level) > EXPOSURE_LEVELS.indexOf(limit);

const strictestLevel = (levels: readonly ExposureLevel[]) =>
  levels.reduce((a, b) => (exceedsLevel(a, b) ? b : a), 'L3');

/** The intents with enough weight to constrain a text. The heaviest one is always active. */
export function listActiveIntents(intents: IntentWeights): Intent[] {
  const largest = Math.max(...INTENTS.map((intent) => intents[intent] ?? 0));
  return INTENTS.filter((intent) => (intents[intent] ?? 0) >= Math.min(ACTIVE_INTENT_THRESHOLD, largest));
}

/** Each attribute's budget is the strictest among the active intents' budgets and the site's own `limits`. */
export function computeBudgets(
  intents: IntentWeights,
  { scene = {}, limits = {} }: { scene?: Scene; limits?: ExposureLimits } = {},
): ExposureBudgets {
  const allowedLevels = (attribute: PersonalAttribute, i: number) =>
    listActiveIntents(intents).map((intent) => scene[intent]?.[attribute] ?? BUDGET_MATRIX[intent][i]);
  return Object.fromEntries(
    PERSONAL_ATTRIBUTES.map((attribute, i) => [
      attribute,
      strictestLevel([...allowedLevels(attribute, i), limits[attribute] ?? 'L3']),
    ]),
  ) as ExposureBudgets;
}
