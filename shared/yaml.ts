import { type Document, isMap, isNode, isScalar, LineCounter, parseDocument } from 'yaml';
import { getErrorMessage, inputError } from './errors.js';
import { isRecord } from './objects.js';
import type { KeyPath } from './settings.js';

export type YamlMapping = Record<string, unknown>;

/** A key with nothing after it, as when its contents are commented out, counts as left out. */
export const withoutNulls = (mapping: YamlMapping): YamlMapping =>
  Object.fromEntries(
    Object.entries(mapping).flatMap(([key, value]) =>
      value === null ? [] : [[key, isRecord(value) ? withoutNulls(value) : value]],
    ),
  );

/**
 * Parses YAML to plain JSON data. `lineOf` finds the line of a key, or of its nearest parent, for error messages. With
 * `merge`, the key `<<` takes in the keys of another mapping.
 */
export function parseYaml(
  text: string,
  formatLocation: (line: number) => string,
  { merge = false } = {},
): { value: unknown; lineOf(path: KeyPath): number | undefined } {
  const lineCounter = new LineCounter();
  const document: Document = parseDocument(text, { lineCounter, merge, prettyErrors: false, logLevel: 'error' });
  const [error] = document.errors;
  if (error)
    throw inputError(
      `${formatLocation(lineCounter.linePos(error.pos[0]).line)}: this is not valid YAML. ${error.message}.`,
    );
  const lineOf = (path: KeyPath): number | undefined => {
    if (path.length === 0) return undefined;
    const parent = document.getIn(path.slice(0, -1), true);
    const key =
      isMap(parent) && parent.items.find((pair) => isScalar(pair.key) && String(pair.key.value) === path.at(-1))?.key;
    return isNode(key) && key.range ? lineCounter.linePos(key.range[0]).line : lineOf(path.slice(0, -1));
  };
  try {
    // JSON would turn .inf and .nan into null, which counts as left out. As text they fail validation.
    const json = JSON.stringify(document.toJS(), (_, value) =>
      typeof value === 'number' && !Number.isFinite(value) ? String(value) : value,
    );
    return { value: JSON.parse(json), lineOf };
  } catch (error) {
    throw inputError(`${formatLocation(1)}: this is not valid YAML. ${getErrorMessage(error).split('\n')[0]}.`);
  }
}
