import {
  EXPOSURE_LEVELS,
  type ExposureLevel,
  type ExposureLimits,
  exceedsLevel,
  type IntentWeights,
  strictestLevel,
} from '../../datasets/ranking/exposure-labels.js';
import {
  computeBudgets,
  type ExposureBudgets,
  type Scene,
} from '../../models/ranking/intent-anony/exposure-budgets.js';
import { CoveyError } from '../../shared/errors.js';
import { GENERIC_REPLACEMENTS, REMOVED } from './lexicon.js';
import { type Cue, createCoverageTest, findLexiconCues, findPlaceholders, guessIntents } from './rules.js';

const MAX_PASSES = 3;

/** One change. `start` and `end` are in the text as it stood before the change's `pass`, which counts from 1. */
export interface Edit extends Omit<Cue, 'ladder'> {
  readonly pass: number;
  readonly original: string;
  readonly replacement: string;
  readonly budget: ExposureLevel;
}

/** The parts that a trained model or a language model may take over. The word lists always run too. */
export interface AnonymizerStages {
  intents?(text: string): Promise<IntentWeights>;
  readonly detectors?: readonly ((text: string) => Promise<readonly Cue[]>)[];
  /** Better words for each of the edits. */
  reword?(text: string, edits: readonly Edit[]): Promise<readonly string[]>;
}

export interface AnonymizerSettings {
  readonly scene?: Scene;
  readonly limits?: ExposureLimits;
  /** In place of those that would be recognised. */
  readonly intents?: IntentWeights;
}

/** All but `text` and `withheld` is as private as the original. */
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

export async function detectCues(text: string, { detectors = [] }: AnonymizerStages): Promise<Cue[]> {
  const lexiconCues = findLexiconCues(text);
  const isCovered = createCoverageTest(text, [...lexiconCues, ...findPlaceholders(text)]);
  const detectedCues: Cue[][] = [];
  for (const detect of detectors) detectedCues.push((await detect(text)).filter((cue) => !isCovered(cue)));
  return [...lexiconCues, ...detectedCues.flat()].sort((a, b) => a.start - b.start);
}

/** The highest rung of a cue's ladder that the budget allows. */
function chooseReplacement({ attribute, ladder = {} }: Cue, budget: ExposureLevel): string {
  if (attribute === 'identifier' || budget === 'BAN') return REMOVED;
  return EXPOSURE_LEVELS.filter((level) => !exceedsLevel(level, budget)).reduce(
    (best, level) => ladder[level] ?? best,
    GENERIC_REPLACEMENTS[attribute],
  );
}

/** One for each cue that is over its budget. Cues that overlap become one with no ladder, under the stricter budget. */
export function planEdits(text: string, cues: readonly Cue[], budgets: ExposureBudgets, pass: number): Edit[] {
  const merged: (Cue & { budget: ExposureLevel })[] = [];
  const budgeted = cues.map((detected) => ({ ...detected, budget: getBudget(detected, budgets) }));
  for (const cue of budgeted.filter(({ level, budget }) => exceedsLevel(level, budget))) {
    const last = merged.at(-1);
    if (!last || cue.start >= last.end) merged.push(cue);
    else {
      const stricter = strictestLevel([last.budget, cue.budget]) === last.budget ? last : cue;
      merged[merged.length - 1] = {
        ...stricter,
        start: last.start,
        end: Math.max(last.end, cue.end),
        ladder: undefined,
      };
    }
  }
  return merged.map((cue) => {
    const { ladder: _, ...rest } = cue;
    return { ...rest, pass, original: text.slice(cue.start, cue.end), replacement: chooseReplacement(cue, cue.budget) };
  });
}

const applyEdits = (text: string, edits: readonly Edit[]) =>
  edits.map(({ start, replacement }, i) => text.slice(edits[i - 1]?.end ?? 0, start) + replacement).join('') +
  text.slice(edits.at(-1)?.end ?? 0);

/** Rewrites what shows more than the text's purpose needs. If a stage fails, or passes do not suffice, the text is withheld. */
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
    let appliedEdits: Edit[] = [];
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
