import type { ExposureLevel, PersonalAttribute } from '../../datasets/ranking/attribute-and-intent-labels.js';

export interface Span {
  readonly start: number;
  readonly end: number;
}

/** A cue's replacement at each level, such as Austria, Europe and "a certain city" for Graz. Each fits the cue's place. */
export type Hierarchy = Readonly<Partial<Record<ExposureLevel, string>>>;

/** A span of a text that reveals an attribute of its author. The paper calls an attribute's cues its evidence chain. */
export interface Cue extends Span {
  /** An `identifier` names or reaches a person, and is always removed. */
  readonly attribute: PersonalAttribute | 'identifier';
  readonly level: ExposureLevel;
  readonly reason: string;
  readonly hierarchy?: Hierarchy;
}

/** Replaces an identifier, or a cue whose budget is BAN. */
export const REMOVED = '[removed]';
/** Replaces a cue that has no vaguer wording. It is the same for all attributes, so it does not tell which was hidden. */
export const ELISION = '[...]';

/** `pattern` must be global, and match no empty string. `matchAll` would copy it for each text, which takes longer than most searches. */
export function findSpans(text: string, pattern: RegExp): Span[] {
  const spans: Span[] = [];
  pattern.lastIndex = 0;
  for (let match = pattern.exec(text); match; match = pattern.exec(text)) {
    spans.push({ start: match.index, end: pattern.lastIndex });
  }
  return spans;
}

/** What earlier edits left in a text, in which detectors must not find new cues. */
export const findPlaceholders = (text: string) => findSpans(text, /\[(?:removed|\.{3})\]|\ba certain \p{L}+/giu);

/** Returns a test of whether a span lies entirely within the union of `spans`. */
export function createCoverageTest(text: string, spans: readonly Span[]): (span: Span) => boolean {
  const covered = new Uint8Array(text.length);
  for (const { start, end } of spans) covered.fill(1, start, end);
  return ({ start, end }) => covered.subarray(start, end).every(Boolean);
}

const CONTEXT_CHARS = 80;

/** The text on either side of a span, as far as a rule looks. */
export const readContext = (text: string, { start, end }: Span) => ({
  before: text.slice(Math.max(0, start - CONTEXT_CHARS), start),
  after: text.slice(end, end + CONTEXT_CHARS),
});
