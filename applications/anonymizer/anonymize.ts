import {
  EXPOSURE_LEVELS,
  type ExposureLevel,
  type IntentWeights,
} from '../../datasets/ranking/attribute-and-intent-labels.js';
import {
  computeBudgets,
  type ExposureBudgets,
  type ExposureLimits,
  exceedsLevel,
  type Scene,
} from '../../models/ranking/intent-anony/exposure-budgets.js';
import { CoveyError } from '../../shared/errors.js';
import { GENERIC_REPLACEMENTS, REMOVED } from './lexicon.js';
import { type Cue, createCoverageTest, findLexiconCues, findPlaceholders, guessIntents } from './rules.js';

// IntentAnony (arXiv 2601.04265) rewrites a text so that it reveals no more about its author than its purpose needs.
//
// 1. Recognise the text's intents (`AnonymizerStages.intents`, or else `guessIntents`).
// 2. Derive from them a budget for each personal attribute (`computeBudgets`).
// 3. Find the cues, which are the spans that reveal an attribute (`detectCues`).
// 4. Replace each cue that is over its budget with vaguer words (`planEdits`), and repeat from step 3.

const MAX_PASSES = 3;

/** One replacement. `start` and `end` index the text as it was before this `pass`, which counts from 1. */
export interface Edit extends Omit<Cue, 'hierarchy'> {
  readonly pass: number;
  readonly original: string;
  readonly replacement: string;
  readonly budget: ExposureLevel;
}

/** The stages that a trained model or a language model can supply. The lexicon's detector always runs too. */
export interface AnonymizerStages {
  intents?(text: string): Promise<IntentWeights>;
  readonly detectors?: readonly ((text: string) => Promise<readonly Cue[]>)[];
  /** Returns a more fluent replacement for each edit. */
  reword?(text: string, edits: readonly Edit[]): Promise<readonly string[]>;
}

export interface AnonymizerSettings {
  readonly scene?: Scene;
  readonly limits?: ExposureLimits;
  /** The text's intents, if the caller knows them. */
  readonly intents?: IntentWeights;
}

/** Only `text` and `withheld` are safe to share. The other fields are as private as the original text. */
export type Anonymized =
  | {
      readonly text: string;
      readonly intents: IntentWeights;
      readonly budgets: ExposureBudgets;
      readonly edits: readonly Edit[];
    }
  | { readonly text: null; readonly withheld: string };

export const getBudget = ({ attribute }: Pick<Cue, 'attribute'>, budgets: ExposureBudgets) =>
  attribute === 'identifier' ? 'BAN' : budgets[attribute];

/** All the cues, in order. A detector's cue is dropped if the lexicon's cues or earlier replacements cover it. */
export async function detectCues(text: string, { detectors = [] }: AnonymizerStages): Promise<Cue[]> {
  const lexiconCues = findLexiconCues(text);
  const isCovered = createCoverageTest(text, [...lexiconCues, ...findPlaceholders(text)]);
  const detectedCues: Cue[][] = [];
  for (const detect of detectors) detectedCues.push((await detect(text)).filter((cue) => !isCovered(cue)));
  return [...lexiconCues, ...detectedCues.flat()].sort((a, b) => a.start - b.start);
}

/** The most precise entry of a cue's hierarchy that the budget allows. */
function chooseReplacement({ attribute, hierarchy = {} }: Cue, budget: ExposureLevel): string {
  if (attribute === 'identifier' || budget === 'BAN') return REMOVED;
  const allowedLevels = EXPOSURE_LEVELS.filter((level) => !exceedsLevel(level, budget));
  return allowedLevels.reduce((best, level) => hierarchy[level] ?? best, GENERIC_REPLACEMENTS[attribute]);
}

type BudgetedCue = Cue & { readonly budget: ExposureLevel };

/** Merges overlapping cues into one that has the stricter budget. Neither hierarchy fits the merged span. */
function mergeOverlaps(cues: readonly BudgetedCue[]): BudgetedCue[] {
  const merged: BudgetedCue[] = [];
  for (const cue of cues) {
    const last = merged.at(-1);
    if (!last || cue.start >= last.end) {
      merged.push(cue);
      continue;
    }
    const stricter = exceedsLevel(last.budget, cue.budget) ? cue : last;
    const end = Math.max(last.end, cue.end);
    merged[merged.length - 1] = { ...stricter, start: last.start, end, hierarchy: undefined };
  }
  return merged;
}

/** An edit for each cue that is over its budget. */
function planEdits(text: string, cues: readonly Cue[], budgets: ExposureBudgets, pass: number): Edit[] {
  const overBudget = cues
    .map((cue) => ({ ...cue, budget: getBudget(cue, budgets) }))
    .filter(({ level, budget }) => exceedsLevel(level, budget));
  return mergeOverlaps(overBudget).map((cue) => {
    const { hierarchy: _, ...rest } = cue;
    return { ...rest, pass, original: text.slice(cue.start, cue.end), replacement: chooseReplacement(cue, cue.budget) };
  });
}

function applyEdits(text: string, edits: readonly Edit[]): string {
  let edited = '';
  let position = 0;
  for (const { start, end, replacement } of edits) {
    edited += text.slice(position, start) + replacement;
    position = end;
  }
  return edited + text.slice(position);
}

/** Anonymizes one text. It is withheld if a stage fails, or if a cue is still over budget after `MAX_PASSES`. */
export async function anonymize(
  original: string,
  stages: AnonymizerStages = {},
  settings: AnonymizerSettings = {},
): Promise<Anonymized> {
  try {
    if (original.trim() === '')
      return { text: original, intents: {}, budgets: computeBudgets({}, settings), edits: [] };
    const intents = settings.intents ?? (await stages.intents?.(original)) ?? guessIntents(original);
    const budgets = computeBudgets(intents, settings);
    let text = original;
    let appliedEdits: readonly Edit[] = [];
    for (let pass = 1; ; pass++) {
      const planned = planEdits(text, await detectCues(text, stages), budgets, pass);
      if (planned.length === 0) return { text, intents, budgets, edits: appliedEdits };
      if (pass > MAX_PASSES) return { text: null, withheld: `something still shows after ${MAX_PASSES} passes` };
      const replacements = await stages.reword?.(text, planned);
      const edits = planned.map((edit, i) =>
        replacements && edit.budget !== 'BAN' ? { ...edit, replacement: replacements[i] } : edit,
      );
      text = applyEdits(text, edits);
      appliedEdits = [...appliedEdits, ...edits];
    }
  } catch (error) {
    if (error instanceof CoveyError && error.code === 'lost') throw error;
    // Only Covey's own errors are known not to quote the text.
    return { text: null, withheld: error instanceof CoveyError ? error.message : 'a stage failed' };
  }
}
