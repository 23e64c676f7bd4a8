import { normalizeText } from './cells.js';

const USUAL_SEPARATORS = ['|', ';', ','];

/** A list as JSON or Python writes it, which is how pandas saves a column of lists to a CSV file. */
const BRACKETED_LIST = /^\[(.*)\]$/;
const LIST_ITEM = /"([^"]*)"|'([^']*)'|([^\s,][^,]*)/g;

/** The labels in a cell, or else a sentence that says why they cannot be told. */
export type ParsedLabels = { labels: string[] } | { problem: string };

function splitText(text: string, separator: string | undefined): ParsedLabels {
  const [, items] = BRACKETED_LIST.exec(text) ?? [];
  if (items !== undefined)
    return { labels: [...items.matchAll(LIST_ITEM)].map(([, double, single, bare]) => double ?? single ?? bare) };
  const found = separator ? [separator] : USUAL_SEPARATORS.filter((each) => text.includes(each));
  if (found.length < 2) return { labels: found.length > 0 ? text.split(found[0]) : [text] };
  return {
    problem: `"${text}" has both "${found[0]}" and "${found[1]}". Set data.labelSeparator to the one between labels.`,
  };
}

/** Reads a cell that holds any number of labels: a list, or text with a separator. A blank cell has none. */
export function parseLabelList(cell: unknown, separator?: string): ParsedLabels {
  const isList = Array.isArray(cell) || ArrayBuffer.isView(cell);
  const items = isList ? Array.from(cell as ArrayLike<unknown>) : [cell ?? ''];
  if (items.some((item) => typeof item === 'object' || typeof item === 'function'))
    return { problem: 'it holds neither text nor a list of labels.' };
  const parsed = isList ? { labels: items.map(String) } : splitText(normalizeText(String(items[0])), separator);
  if ('problem' in parsed) return parsed;
  const labels = parsed.labels.map(normalizeText).filter(Boolean);
  if (labels.length > new Set(labels).size && labels.every((label) => /^[01](\.0?)?( [01](\.0?)?)*$/.test(label)))
    return {
      problem:
        'it holds a 0 or 1 for each label. List the names of the labels that apply, or give each a column in data.labelColumns.',
    };
  return { labels };
}
