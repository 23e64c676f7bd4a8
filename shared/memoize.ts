/** Caches a function's result by its argument's identity, for as long as that object lives. */
export function memoize<Key extends object, Value>(compute: (key: Key) => Value): (key: Key) => Value {
  const cache = new WeakMap<Key, Value>();
  return (key) => {
    if (!cache.has(key)) cache.set(key, compute(key));
    return cache.get(key) as Value;
  };
}

/** Caches a function's latest `maxEntries` results, by its arguments, which must be plain JSON. */
export function memoizeRecent<Args extends readonly unknown[], Value>(
  maxEntries: number,
  compute: (...args: Args) => Value,
): (...args: Args) => Value {
  // A map lists its keys in the order in which they were set, so the first is the least recently used.
  const cache = new Map<string, Value>();
  return (...args) => {
    const key = JSON.stringify(args);
    const value = cache.has(key) ? (cache.get(key) as Value) : compute(...args);
    cache.delete(key);
    cache.set(key, value);
    if (cache.size > maxEntries) cache.delete(cache.keys().next().value as string);
    return value;
  };
}
