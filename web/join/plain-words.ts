import { escapeRegExp } from '../../shared/format.js';

// The client's messages are written for someone who can edit the job and use a terminal. A visitor can do neither.

const JOB_KEY = /\b(?:data|train|model|privacy|clients)\.[a-z][\w.]*\w/g;
const OPERATOR_TERM = new RegExp(`${JOB_KEY.source}|(?<!\\S)--[a-z]|\\bpolicy\\b`);
const ADVICE = /^(Set|Lower|Raise|To|If|For|Use|See|Correct|Add|Give|Name|List|Check|A policy)\b/;
const CONDITION = /^(If|To)\b/;
/** The end of a sentence that gives a further remedy, as in "Fill it in, or set data.missing to drop". */
const FURTHER_REMEDY = /, (?:(?:or|so) (?:set|give|list|make|add|declare|name|if)|add|unless) .*$/;
const LOAD_FAILURE = /worker could not be loaded|dynamically imported module/;

/** What a visitor can do to their file, where the job's author would change the job. */
const VISITOR_ADVICE = new Map([['Name one in data.sheet.', 'Save a copy with only the one that holds your data.']]);

const KEY_NAMES: Readonly<Record<string, string>> = {
  'data.label': 'the column to predict',
  'data.labels': "the job's labels",
  'data.features': "the job's columns",
  'data.minCount': "the job's minimum count",
  'data.sheet': "the job's sheet",
  'data.task': 'the task',
};

/** Applies `rewrite` to a message, but not to the person's own text in it: what it quotes, and the name of their file. */
function rewriteAroundOwnText(message: string, dataName: string, rewrite: (text: string) => string): string {
  const ownTexts: string[] = [];
  const hide = (text: string) => `«${ownTexts.push(text) - 1}»`;
  const ownText = new RegExp(`${dataName && `${escapeRegExp(dataName)}|`}"[^"]*"|«`, 'g');
  return rewrite(message.replace(ownText, hide)).replace(/«(\d+)»/g, (_, index) => ownTexts[Number(index)]);
}

/** Cuts off the remedies that need the job to change, and keeps one that the person can apply to their file. */
function omitOperatorRemedies(sentence: string): string {
  if (CONDITION.test(sentence)) return sentence;
  const omit = (clause: string) => (OPERATOR_TERM.test(clause) ? '.' : clause);
  return sentence.replace(/; [^;]*$/, omit).replace(FURTHER_REMEDY, omit);
}

/** The message without its advice for the job's author. `dataName` is the name of the person's file. */
export function toPlainWords(message: string, dataName = ''): string {
  if (LOAD_FAILURE.test(message))
    return 'A part of this page could not be loaded. Check your connection, and reload the page.';
  return rewriteAroundOwnText(message, dataName, (text) =>
    text
      .split(/(?<=[.?])\s+(?=\P{Ll})/u)
      .map((sentence) => VISITOR_ADVICE.get(sentence) ?? omitOperatorRemedies(sentence))
      .filter((sentence) => !(ADVICE.test(sentence) && OPERATOR_TERM.test(sentence)))
      .join(' ')
      .replace(JOB_KEY, (key) => KEY_NAMES[key] ?? "the job's settings")
      .replace(/\bthe federation\b/g, 'the job')
      .replace(/\bthis site\b/g, 'this device')
      .replace(/^./, (initial) => initial.toUpperCase()),
  );
}
