import * as z from 'zod';
import {
  type ExposureLevel,
  type ExposureLimits,
  exposureLimitsSchema,
  INTENTS,
  type Intent,
  type IntentWeights,
  PERSONAL_ATTRIBUTES,
  type PersonalAttribute,
  strictestLevel,
} from '../../../datasets/ranking/exposure-labels.js';

export type ExposureBudgets = Readonly<Record<PersonalAttribute, ExposureLevel>>;

/** A scene changes some cells of the matrix. */
export const sceneSchema = z.partialRecord(z.enum(INTENTS), exposureLimitsSchema);
export type Scene = z.output<typeof sceneSchema>;

/** The highest level at which each attribute may show, in the order of `PERSONAL_ATTRIBUTES`. */
const BUDGET_MATRIX: Readonly<Record<Intent, readonly ExposureLevel[]>> = {
  expression: ['L1', 'L1', 'L1', 'L1', 'L1', 'L0', 'L0', 'L0'],
  social: ['L1', 'L1', 'L1', 'L1', 'L2', 'L1', 'L1', 'L0'],
  professional: ['L0', 'L2', 'BAN', 'L2', 'BAN', 'L1', 'BAN', 'L0'],
  information: ['L0', 'L1', 'BAN', 'L1', 'L0', 'L1', 'L0', 'L0'],
  disclosure: ['L0', 'BAN', 'BAN', 'L0', 'L0', 'BAN', 'BAN', 'BAN'],
};

const ACTIVE_INTENT_THRESHOLD = 0.2;

/** The largest is always among them. */
export function listActiveIntents(intents: IntentWeights): Intent[] {
  const largest = Math.max(...INTENTS.map((intent) => intents[intent] ?? 0));
  return INTENTS.filter((intent) => (intents[intent] ?? 0) >= Math.min(ACTIVE_INTENT_THRESHOLD, largest));
}

/** The strictest of what each active intent allows, and of the site's own `limits`, which nothing can loosen. */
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
