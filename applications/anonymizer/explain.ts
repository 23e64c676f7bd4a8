import { listActiveIntents } from '../../models/ranking/intent-anony/exposure-budgets.js';
import { toPrintable } from '../../shared/printable.js';
import type { Anonymized } from './anonymize.js';

/** Describes what was changed and why, with a line for each edit. It quotes the original text, so keep it private. */
export function explainEdits({ intents, edits }: Extract<Anonymized, { text: string }>): string {
  const heading = `Intent: ${listActiveIntents(intents).join(', ')}.`;
  if (edits.length === 0) return `${heading} Nothing was changed.`;
  const lines = edits.map(({ original, replacement, attribute, level, budget, reason }) =>
    toPrintable(`  "${original}" -> "${replacement}": ${attribute} at ${level}, where ${budget} is allowed; ${reason}`),
  );
  return [heading, ...lines].join('\n');
}
