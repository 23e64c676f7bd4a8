import * as z from 'zod';
import {
  ATTRIBUTES,
  type Attribute,
  INTENTS,
  type Intent,
  type Intents,
  type Level,
  type Limits,
  limitsSchema,
  strictest,
} from '../../datasets/ranking/exposure.js';

export type Budgets = Readonly<Record<Attribute, Level>>;

/** A scene changes some cells of the matrix. */
export const sceneSchema = z.partialRecord(z.enum(INTENTS), limitsSchema);
export type Scene = z.output<typeof sceneSchema>;

/** The highest level at which each attribute may show, in the order of `ATTRIBUTES`. */
const MATRIX: Readonly<Record<Intent, readonly Level[]>> = {
  expression: ['L1', 'L1', 'L1', 'L1', 'L1', 'L0', 'L0', 'L0'],
  social: ['L1', 'L1', 'L1', 'L1', 'L2', 'L1', 'L1', 'L0'],
  professional: ['L0', 'L2', 'BAN', 'L2', 'BAN', 'L1', 'BAN', 'L0'],
  information: ['L0', 'L1', 'BAN', 'L1', 'L0', 'L1', 'L0', 'L0'],
  disclosure: ['L0', 'BAN', 'BAN', 'L0', 'L0', 'BAN', 'BAN', 'BAN'],
};

const ACTIVE = 0.2;

/** The largest is always among them. */
export function activeIn(intents: Intents): Intent[] {
  const largest = Math.max(...INTENTS.map((intent) => intents[intent] ?? 0));
  return INTENTS.filter((intent) => (intents[intent] ?? 0) >= Math.min(ACTIVE, largest));
}

/** The strictest of what each active intent allows, and of the site's own `limits`, which nothing can loosen. */
export function budgetsFor(
  intents: Intents,
  { scene = {}, limits = {} }: { scene?: Scene; limits?: Limits } = {},
): Budgets {
  const allowed = (attribute: Attribute, i: number) =>
    activeIn(intents).map((intent) => scene[intent]?.[attribute] ?? MATRIX[intent][i]);
  return Object.fromEntries(
    ATTRIBUTES.map((attribute, i) => [attribute, strictest([...allowed(attribute, i), limits[attribute] ?? 'L3'])]),
  ) as Budgets;
}
