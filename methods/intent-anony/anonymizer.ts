import { type Intents, isAbove, LEVELS, type Level, type Limits, strictest } from '../../datasets/ranking/exposure.js';
import { CoveyError } from '../../shared/errors.js';
import { type Budgets, budgetsFor, type Scene } from './budget.js';
import { GENERAL, REMOVED } from './lexicon.js';
import { type Cue, coverOf, guessIntents, listedCues, standInsIn } from './rules.js';

const MAX_PASSES = 3;

/** One change. `start` and `end` are in the text as it stood before the change's `pass`, which counts from 1. */
export interface Edit extends Omit<Cue, 'ladder'> {
  readonly pass: number;
  readonly original: string;
  readonly replacement: string;
  readonly budget: Level;
}

/** The parts that a trained model or a language model may take over. The word lists always run too. */
export interface Stages {
  intents?(text: string): Promise<Intents>;
  readonly detectors?: readonly ((text: string) => Promise<readonly Cue[]>)[];
  /** Better words for each of the edits. */
  reword?(text: string, edits: readonly Edit[]): Promise<readonly string[]>;
}

export interface Terms {
  readonly scene?: Scene;
  readonly limits?: Limits;
  /** In place of those that would be recognised. */
  readonly intents?: Intents;
}

/** All but `text` and `withheld` is as private as the original. */
export type Anonymized =
  | { readonly text: string; readonly intents: Intents; readonly budgets: Budgets; readonly edits: readonly Edit[] }
  | { readonly text: null; readonly withheld: string };

export const budgetOf = ({ attribute }: Pick<Cue, 'attribute'>, budgets: Budgets) =>
  attribute === 'identifier' ? 'BAN' : budgets[attribute];

export async function cuesIn(text: string, { detectors = [] }: Stages): Promise<Cue[]> {
  const listed = listedCues(text);
  const isKnown = coverOf(text, [...listed, ...standInsIn(text)]);
  const others: Cue[][] = [];
  for (const detect of detectors) others.push((await detect(text)).filter((cue) => !isKnown(cue)));
  return [...listed, ...others.flat()].sort((a, b) => a.start - b.start);
}

/** The highest rung of a cue's ladder that the budget allows. */
function replacementFor({ attribute, ladder = {} }: Cue, budget: Level): string {
  if (attribute === 'identifier' || budget === 'BAN') return REMOVED;
  return LEVELS.filter((level) => !isAbove(level, budget)).reduce(
    (best, level) => ladder[level] ?? best,
    GENERAL[attribute],
  );
}

/** One for each cue that is over its budget. Cues that overlap become one with no ladder, under the stricter budget. */
export function editsFor(text: string, cues: readonly Cue[], budgets: Budgets, pass: number): Edit[] {
  const merged: (Cue & { budget: Level })[] = [];
  const budgeted = cues.map((each) => ({ ...each, budget: budgetOf(each, budgets) }));
  for (const cue of budgeted.filter(({ level, budget }) => isAbove(level, budget))) {
    const last = merged.at(-1);
    if (!last || cue.start >= last.end) merged.push(cue);
    else {
      const stricter = strictest([last.budget, cue.budget]) === last.budget ? last : cue;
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
    return { ...rest, pass, original: text.slice(cue.start, cue.end), replacement: replacementFor(cue, cue.budget) };
  });
}

const applied = (text: string, edits: readonly Edit[]) =>
  edits.map(({ start, replacement }, i) => text.slice(edits[i - 1]?.end ?? 0, start) + replacement).join('') +
  text.slice(edits.at(-1)?.end ?? 0);

/** Rewrites what shows more than the text's purpose needs. If a stage fails, or passes do not suffice, the text is withheld. */
export async function anonymize(original: string, stages: Stages = {}, terms: Terms = {}): Promise<Anonymized> {
  try {
    if (original.trim() === '') return { text: original, intents: {}, budgets: budgetsFor({}, terms), edits: [] };
    const intents = terms.intents ?? (await stages.intents?.(original)) ?? guessIntents(original);
    const budgets = budgetsFor(intents, terms);
    let text = original;
    let done: Edit[] = [];
    for (let pass = 1; ; pass++) {
      const planned = editsFor(text, await cuesIn(text, stages), budgets, pass);
      if (planned.length === 0) return { text, intents, budgets, edits: done };
      if (pass > MAX_PASSES) return { text: null, withheld: `something still shows after ${MAX_PASSES} passes` };
      const words = await stages.reword?.(text, planned);
      const edits = planned.map((edit, i) =>
        words && edit.budget !== 'BAN' ? { ...edit, replacement: words[i] } : edit,
      );
      [text, done] = [applied(text, edits), [...done, ...edits]];
    }
  } catch (error) {
    if (error instanceof CoveyError && error.code === 'lost') throw error;
    // Only Covey's own errors are known not to quote the text.
    return { text: null, withheld: error instanceof CoveyError ? error.message : 'a stage failed' };
  }
}
