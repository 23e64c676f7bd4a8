export function mapValues<A, B>(
  record: Readonly<Record<string, A>>,
  f: (value: A, key: string) => B,
): Record<string, B> {
  return Object.fromEntries(Object.entries(record).map(([key, value]) => [key, f(value, key)]));
}

export function pickBy<A>(
  record: Readonly<Record<string, A>>,
  predicate: (value: A, key: string) => boolean,
): Record<string, A> {
  return Object.fromEntries(Object.entries(record).filter(([key, value]) => predicate(value, key)));
}

export function withPrefix<A>(prefix: string, record: Readonly<Record<string, A>>): Record<string, A> {
  return Object.fromEntries(Object.entries(record).map(([key, value]) => [prefix + key, value]));
}

/** The entries whose key starts with `prefix`, without it. */
export function selectByPrefix<A>(prefix: string, record: Readonly<Record<string, A>>): Record<string, A> {
  const entries = Object.entries(record).filter(([key]) => key.startsWith(prefix));
  return Object.fromEntries(entries.map(([key, value]) => [key.slice(prefix.length), value]));
}

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** Orders by code unit, so that the order is the same in every locale. */
export const compareNames = (a: string, b: string): number => (a < b ? -1 : a > b ? 1 : 0);

/** An array or a typed array. */
export const isList = (value: unknown): value is ArrayLike<unknown> =>
  Array.isArray(value) || (ArrayBuffer.isView(value) && !(value instanceof DataView));
