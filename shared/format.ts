// Formats numbers for people to read.

export function formatDuration(seconds: number): string {
  if (seconds < 59.5) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  const wholeSeconds = Math.round(seconds);
  return wholeSeconds < 3600
    ? `${Math.floor(wholeSeconds / 60)} min ${wholeSeconds % 60} s`
    : `${Math.floor(wholeSeconds / 3600)} h ${Math.floor(wholeSeconds / 60) % 60} min`;
}

export function formatBytes(bytes: number): string {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(1, bytes * 1.0005)) / 3));
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${['B', 'kB', 'MB', 'GB'][power]}`;
}

export const pluralize = (count: number, noun: string) =>
  `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;

const MAX_NAMES = 8;

export const formatNameList = (names: readonly string[]) =>
  names.slice(0, MAX_NAMES).join(', ') + (names.length > MAX_NAMES ? ` and ${names.length - MAX_NAMES} more` : '');

/** Whether a run is judged by this metric. Such metrics are shown first, in percent. */
export const isHeadlineMetric = (name: string) => /^(accuracy|rewardAccuracy|passAt1|serverPassAt1)/.test(name);

/** `loss` becomes `validationLoss`. */
export const toValidationMetricName = (name: string) => `validation${name.charAt(0).toUpperCase()}${name.slice(1)}`;

/** `validationLoss` becomes `loss`, and `loss` stays as it is. */
export const toPlainMetricName = (name: string) =>
  name.replace(/^validation([A-Z])/, (_, initial) => initial.toLowerCase());

export function formatMetric(fullName: string, value: number | undefined): string {
  if (value === undefined) return '-';
  const name = toPlainMetricName(fullName);
  return isHeadlineMetric(name) || /^(balancedAccuracy|sensitivity|specificity)/.test(name)
    ? `${(100 * value).toFixed(1)}%`
    : String(Number.isInteger(value) ? value : value.toFixed(4));
}

/** Escapes text so that a regular expression matches it literally. */
export const escapeRegExp = (text: string) => text.replace(/[\\^$.*+?()[\]{}|/]/g, '\\$&');
