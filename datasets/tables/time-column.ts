import { type DecimalMark, normalizeText, parseNumber } from './cells.js';
import { createDateParser, parseDate } from './dates.js';

const SECONDS_PER_DAY = 86_400;
/** The parser of dates stops at whole seconds, and a sensor's clock does not. */
const FRACTION_OF_SECOND = /:\d\d:\d\d[.,](\d+)/;

/** A time as a number that orders and spaces the rows, or else the end of a sentence that says why the cell is none. */
export type ParsedTime = { time: number } | { problem: string };

function isCompactDate(value: number): boolean {
  const date = parseDate(value);
  return 'days' in date && date.form === 'starts with its year';
}

/**
 * Returns a parser for the cells of a series' time column. Dates become seconds, and numbers such as step counts stay as
 * they are. The first cell decides which the column holds.
 */
export function createTimeParser(mark: DecimalMark = '.', dayFirst?: boolean): (cell: unknown) => ParsedTime {
  const parseDateCell = createDateParser(dayFirst);
  let holdsDates: boolean | undefined;
  return (cell) => {
    const text = cell instanceof Date ? (cell.toJSON() ?? '') : normalizeText(String(cell));
    const number = typeof cell === 'number' ? cell : parseNumber(text, mark);
    holdsDates ??= number === undefined || isCompactDate(number);
    if (!holdsDates)
      return Number.isFinite(number)
        ? { time: number as number }
        : { problem: 'is not a number, and the first time is' };
    const date = parseDateCell(number ?? text);
    if ('problem' in date) return date;
    const [, fraction = '0'] = FRACTION_OF_SECOND.exec(text) ?? [];
    return { time: Math.round(date.days * SECONDS_PER_DAY) + Number(`0.${fraction}`) };
  };
}
