// Fits replacements into their sentences.
import { ELISION, readContext, type Span } from './cues.js';

type Replacement = Span & { readonly replacement: string };

const ARTICLE = /(?<![\p{L}\p{N}])an? $/iu;
const SENTENCE_START = /(?:^|[.!?]\s|\n)\s*$/;
/** "An hour" and "a university" go by sound, not by spelling. */
const VOWEL_SOUND = /^(?:[aeio](?<!e(?=u))|u(?!ni|s[eu])|hour|honest|8|1[18](?!\d))/i;

const capitalize = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

/**
 * Gives each replacement the capital of a sentence's start, takes the space with a word that is omitted, and makes "a"
 * or "an" agree with what now follows it. An edit's span grows to include whatever else changes.
 */
export function fitToSentence<Edit extends Replacement>(text: string, edits: readonly Edit[]): Edit[] {
  const fitted: Edit[] = [];
  // From the end, because an article depends on the edits after it.
  for (let i = edits.length - 1; i >= 0; i--) {
    let { start, end, replacement } = edits[i];
    const next = fitted.at(-1);
    const { before, after } = readContext(text, edits[i]);
    if (SENTENCE_START.test(before) && /\p{Lu}/u.test(text[start])) replacement = capitalize(replacement);
    // One elision stands for a run of words.
    if (replacement === ELISION && findNextWords(text, end + 1, fitted) === ELISION && after[0] === ' ')
      replacement = '';
    if (replacement === '') end += /^,? /.exec(after)?.[0].length ?? 0;

    const following = replacement || findNextWords(text, end, fitted);
    const article = ARTICLE.exec(before)?.[0];
    const isFree = article && start - article.length >= (edits[i - 1]?.end ?? 0);
    if (isFree && /^[\p{L}\p{N}]/u.test(following)) {
      const agreeing = article[0] + (VOWEL_SOUND.test(following) ? 'n ' : ' ');
      if (agreeing !== article) {
        start -= article.length;
        replacement = agreeing + replacement;
      }
    }
    fitted.push({ ...edits[i], start, end: Math.min(end, next?.start ?? end), replacement });
  }
  return fitted.reverse();
}

/** The start of the edited text from `position` on. `laterEdits` are in reverse order. */
function findNextWords(text: string, position: number, laterEdits: readonly Replacement[]): string {
  let from = position;
  for (let i = laterEdits.length - 1; laterEdits[i]?.start === from; i--) {
    if (laterEdits[i].replacement) return laterEdits[i].replacement;
    from = laterEdits[i].end;
  }
  return readContext(text, { start: from, end: from }).after;
}
