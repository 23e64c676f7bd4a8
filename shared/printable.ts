/**
 * What a terminal acts on instead of showing: control characters but for the tab and the line feed, Unicode's line
 * separators, and the marks that reverse the direction of text. Joiners stay, since scripts and emoji need them.
 */
const CONTROLS = /(?![\t\n])[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu;

/**
 * Spells out control characters, as in `\u001b`. That is JSON's own escape, so JSON keeps its value. Every `CoveyError`
 * and all of the command's output pass through this, whoever wrote the text.
 */
export const escapeControls = (text: string) =>
  text.replace(CONTROLS, (control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, '0')}`);

/** For text that must stay within its line, such as a table's cell. */
export const toPrintableLine = (text: string) => escapeControls(text.replace(/[\t\n]/g, ' '));

const MAX_LENGTH = 400;

/** For free text from another machine that is stored or passed on: one line, of a bounded length. */
export const toPrintable = (text: string) => toPrintableLine(text.slice(0, MAX_LENGTH));
