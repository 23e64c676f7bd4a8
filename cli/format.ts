import type { Metrics } from '../methods/contract.js';

export function duration(seconds: number): string {
  if (seconds < 59.5) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  const whole = Math.round(seconds);
  return whole < 3600
    ? `${Math.floor(whole / 60)} min ${whole % 60} s`
    : `${Math.floor(whole / 3600)} h ${Math.floor(whole / 60) % 60} min`;
}

export function size(bytes: number): string {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(1, bytes * 1.0005)) / 3));
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${['B', 'kB', 'MB', 'GB'][power]}`;
}

export const counted = (count: number, noun: string) =>
  `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;

/** The figures that a run is judged by. They are shown first, in percent. */
const isHeadline = (name: string) => /^(accuracy|passAt1|serverPassAt1)/.test(name);

export function metric(name: string, value: number | undefined): string {
  if (value === undefined) return '-';
  return isHeadline(name) ? `${(100 * value).toFixed(1)}%` : String(Number.isInteger(value) ? value : value.toFixed(4));
}

export const metricNames = (...rows: Metrics[]): string[] =>
  [...new Set(rows.flatMap(Object.keys))].sort((a, b) => Number(isHeadline(b)) - Number(isHeadline(a)));

export const metricsLine = (metrics: Metrics) =>
  metricNames(metrics)
    .map((name) => `${name} ${metric(name, metrics[name])}`)
    .join('  ');

const MAX_NAMES = 8;
export const someNames = (names: readonly string[]) =>
  names.slice(0, MAX_NAMES).join(', ') + (names.length > MAX_NAMES ? ` and ${names.length - MAX_NAMES} more` : '');

/** The first row is the header. The first column is set left and the others right, unless `align` says left. */
export function table(rows: readonly (readonly string[])[], align: 'left' | 'right' = 'right'): string {
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => row[column].length)));
  const line = (row: readonly string[]) =>
    `  ${row.map((cell, i) => (i === 0 || align === 'left' ? cell.padEnd(widths[i]) : cell.padStart(widths[i]))).join('   ')}`.trimEnd();
  return [rows[0], widths.map((width) => '─'.repeat(width)), ...rows.slice(1)].map(line).join('\n');
}
