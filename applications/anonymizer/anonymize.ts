import { groupIndicesByValue } from '../../datasets/partition.js';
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
import { type Cue, createCoverageTest, ELISION, findPlaceholders, REMOVED } from './cues.js';
import { fitToSentence } from './grammar.js';
import { speaksOfAuthor } from './place-cues.js';
import { findRuleCues, guessIntents } from './rules.js';

// IntentAnony (arXiv 2601.04265) rewrites texts so that each reveals no more about their author than its purpose needs.
//
// 1. Recognise each text's intents (`AnonymizerStages.intents`, or else `guessIntents`).
// 2. Derive from them a budget for each personal attribute (`computeBudgets`).
// 3. Find the cues, which are the spans that reveal an attribute: in all of the author's texts together
//    (`AnonymizerStages.authorDetectors`), and in each alone (`detectCues`).
// 4. Replace each cue that is over its budget with vaguer words (`planEdits`), and look for cues in the result.

const MAX_PASSES = 3;

/** One replacement. `start` and `end` index the text as it was before this `pass`, which counts from 1. */
export interface Edit extends Omit<Cue, 'hierarchy'> {
  readonly pass: number;
  readonly original: string;
  readonly replacement: string;
  readonly budget: ExposureLevel;
}

/** The stages that a trained model or a language model can supply. The rules always run too. */
export interface AnonymizerStages {
  intents?(texts: readonly string[]): Promise<IntentWeights[]>;
  /** Each reads all of an author's texts once, before any edit, and returns the cues of each text. */
  readonly authorDetectors?: readonly ((
    texts: readonly string[],
    budgets: readonly ExposureBudgets[],
  ) => Promise<readonly (readonly Cue[])[]>)[];
  /** Each reads one text, and reads it again after every pass of edits. */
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

/** What is known of a text from its author's other texts. */
interface AuthorEvidence {
  readonly cues?: readonly Cue[];
  readonly isPersonal?: boolean;
}

/**
 * All the cues, in order. A model's cue is dropped if an earlier replacement covers it or, unless it is an identifier, if
 * the rules' cues do, since those have better replacements.
 */
export async function detectCues(
  text: string,
  { detectors = [] }: AnonymizerStages,
  { cues: authorCues = [], isPersonal }: AuthorEvidence = {},
): Promise<Cue[]> {
  const ruleCues = findRuleCues(text, isPersonal);
  const placeholders = findPlaceholders(text);
  const isPlaceholder = createCoverageTest(text, placeholders);
  const isCovered = createCoverageTest(text, [...ruleCues, ...placeholders]);
  const modelCues = [authorCues];
  for (const detect of detectors) modelCues.push(await detect(text));
  const isNew = (cue: Cue) => !(cue.attribute === 'identifier' ? isPlaceholder(cue) : isCovered(cue));
  return [...ruleCues, ...modelCues.flat().filter(isNew)].sort((a, b) => a.start - b.start || b.end - a.end);
}

/** The most precise entry of a cue's hierarchy that the budget allows. */
function chooseReplacement({ hierarchy = {} }: Cue, budget: ExposureLevel): string {
  if (budget === 'BAN') return REMOVED;
  const allowedLevels = EXPOSURE_LEVELS.filter((level) => !exceedsLevel(level, budget));
  return allowedLevels.reduce((best, level) => hierarchy[level] ?? best, ELISION);
}

type BudgetedCue = Cue & { readonly budget: ExposureLevel };

/**
 * Merges overlapping cues. One that lies within a longer one goes with it. Any others become one cue that has the
 * stricter budget, and no hierarchy if its span is new.
 */
function mergeOverlaps(cues: readonly BudgetedCue[]): BudgetedCue[] {
  const merged: BudgetedCue[] = [];
  for (const cue of cues) {
    const last = merged.at(-1);
    if (!last || cue.start >= last.end) {
      merged.push(cue);
      continue;
    }
    const stricter = exceedsLevel(last.budget, cue.budget) ? cue : last;
    if (cue.end > last.end)
      merged[merged.length - 1] = { ...stricter, start: last.start, end: cue.end, hierarchy: undefined };
    else if (cue.start === last.start && cue.end === last.end) merged[merged.length - 1] = stricter;
  }
  return merged;
}

/** An edit for each cue that is over its budget. */
function planEdits(text: string, cues: readonly Cue[], budgets: ExposureBudgets, pass: number): Edit[] {
  const overBudget = cues
    .map((cue) => ({ ...cue, budget: getBudget(cue, budgets) }))
    .filter(({ level, budget }) => exceedsLevel(level, budget));
  const edits = mergeOverlaps(overBudget).map((cue) => {
    const { hierarchy: _, ...rest } = cue;
    return { ...rest, pass, replacement: chooseReplacement(cue, cue.budget) };
  });
  return fitToSentence(text, edits).map((edit) => ({ ...edit, original: text.slice(edit.start, edit.end) }));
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

/** Edits one text until nothing in it is over budget. It is withheld if that takes more than `MAX_PASSES`. */
async function rewrite(original: string, stages: AnonymizerStages, budgets: ExposureBudgets, evidence: AuthorEvidence) {
  let text = original;
  let appliedEdits: readonly Edit[] = [];
  for (let pass = 1; ; pass++) {
    const cues = await detectCues(text, stages, pass === 1 ? evidence : { isPersonal: evidence.isPersonal });
    const planned = planEdits(text, cues, budgets, pass);
    if (planned.length === 0) return { text, edits: appliedEdits };
    if (pass > MAX_PASSES) throw new CoveyError('failed', `something still shows after ${MAX_PASSES} passes`);
    const replacements = await stages.reword?.(text, planned);
    const edits = planned.map((edit, i) =>
      replacements && edit.budget !== 'BAN' ? { ...edit, replacement: replacements[i] } : edit,
    );
    text = applyEdits(text, edits);
    appliedEdits = [...appliedEdits, ...edits];
  }
}

function withhold(error: unknown): Anonymized {
  if (error instanceof CoveyError && error.code === 'lost') throw error;
  // Only Covey's own errors are known not to quote the text.
  return { text: null, withheld: error instanceof CoveyError ? error.message : 'a stage failed' };
}

async function anonymizeTogether(texts: readonly string[], stages: AnonymizerStages, settings: AnonymizerSettings) {
  const recognized = settings.intents ? [] : await stages.intents?.(texts);
  const intents = texts.map((text, i) => settings.intents ?? recognized?.[i] ?? guessIntents(text));
  const budgets = intents.map((weights) => computeBudgets(weights, settings));
  const cuesByDetector = [];
  for (const detect of stages.authorDetectors ?? []) cuesByDetector.push(await detect(texts, budgets));
  const isPersonal = texts.some(speaksOfAuthor);

  const results: Anonymized[] = [];
  for (const [i, original] of texts.entries()) {
    const evidence = { isPersonal, cues: cuesByDetector.flatMap((cues) => cues[i]) };
    const result = await rewrite(original, stages, budgets[i], evidence).then(
      ({ text, edits }) => ({ text, intents: intents[i], budgets: budgets[i], edits }),
      withhold,
    );
    results.push(result);
  }
  return results;
}

/** Anonymizes texts that one person wrote. A text is withheld if a stage that reads it fails. */
export async function anonymizeAuthor(
  texts: readonly string[],
  stages: AnonymizerStages = {},
  settings: AnonymizerSettings = {},
): Promise<Anonymized[]> {
  const hasWords = (text: string) => text.trim() !== '';
  const written = texts.filter(hasWords);
  const results =
    written.length === 0
      ? []
      : await anonymizeTogether(written, stages, settings).catch((error) => written.map(() => withhold(error)));
  let next = 0;
  return texts.map((text) =>
    hasWords(text) ? results[next++] : { text, intents: {}, budgets: computeBudgets({}, settings), edits: [] },
  );
}

/** Anonymizes a text on its own. */
export const anonymize = async (text: string, stages?: AnonymizerStages, settings?: AnonymizerSettings) =>
  (await anonymizeAuthor([text], stages, settings))[0];

/** Anonymizes the texts of each author together, and returns them in their order. */
export async function anonymizeByAuthor(
  texts: readonly string[],
  authors: readonly string[],
  stages?: AnonymizerStages,
  settings?: AnonymizerSettings,
): Promise<Anonymized[]> {
  const results: Anonymized[] = [];
  for (const rows of groupIndicesByValue(authors).values()) {
    const own = await anonymizeAuthor(
      rows.map((row) => texts[row]),
      stages,
      settings,
    );
    for (const [i, row] of rows.entries()) results[row] = own[i];
  }
  return results;
}

/** Runs the detectors of all the parts. Of the other stages, a later part's replaces an earlier one's. */
export const combineStages = (...parts: readonly (AnonymizerStages | undefined)[]): AnonymizerStages => ({
  ...Object.assign({}, ...parts),
  authorDetectors: parts.flatMap((part) => part?.authorDetectors ?? []),
  detectors: parts.flatMap((part) => part?.detectors ?? []),
});
