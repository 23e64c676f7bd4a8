import { OBJECTIVE_NAMES } from '../datasets/objectives/index.js';
import type { Plugin, PluginsByKind } from '../federation/contract.js';
import {
  checkMembers,
  describeValue,
  FUNCTION,
  LIST,
  type MemberRule,
  type MemberRules,
  OBJECT,
  oneOf,
  optional,
  SYNC_FUNCTION,
} from '../shared/check-members.js';
import { inputError } from '../shared/errors.js';
import { isRecord } from '../shared/objects.js';

export type PluginKind = keyof PluginsByKind;

const NAME: MemberRule = { expected: 'a name', accepts: (value) => typeof value === 'string' && value !== '' };

// A plugin may have its own copy of Zod, so schemas are known by their members and not by their class.
const ZOD_OBJECT: MemberRule = {
  expected: 'a Zod object, such as z.strictObject({})',
  accepts: (value) => isRecord(value) && typeof value.safeExtend === 'function',
};

const NON_OBJECT_TYPES: unknown[] = ['string', 'number', 'boolean', 'enum', 'literal', 'array', 'tuple'];

/** Also any other schema that can parse an object, such as a union or a transform. */
const OPTIONS: MemberRule = {
  ...ZOD_OBJECT,
  accepts: (value) =>
    isRecord(value) && typeof value.safeParse === 'function' && !NON_OBJECT_TYPES.includes(value.type),
};

const EXTENSION_POINT: MemberRule = {
  expected: 'an extension point, such as averagingExtensionPoint',
  accepts: (value) => isRecord(value) && NAME.accepts(value.name) && ZOD_OBJECT.accepts(value.options),
};

/** The members of each kind, beside `name`. Only a `closed` kind may have no others. */
const KINDS: Readonly<Record<PluginKind, { noun: string; rules: MemberRules; closed?: boolean }>> = {
  method: {
    noun: 'method',
    rules: {
      version: { expected: 'a whole number from 1', accepts: (value) => Number.isInteger(value) && Number(value) >= 1 },
      options: OPTIONS,
      create: SYNC_FUNCTION,
      trains: optional(oneOf('classifier', 'language', 'ranking', 'any')),
      training: optional(SYNC_FUNCTION),
      predictor: optional(SYNC_FUNCTION),
      jobDefaults: optional(SYNC_FUNCTION),
      revisedDefaults: optional(SYNC_FUNCTION),
      extensionPoint: optional(EXTENSION_POINT),
    },
  },
  extension: {
    noun: 'extension',
    rules: {
      extends: EXTENSION_POINT,
      options: OPTIONS,
      needs: optional(OBJECT),
      revisedDefaults: optional(SYNC_FUNCTION),
      create: SYNC_FUNCTION,
    },
    closed: true,
  },
  ranker: {
    noun: 'ranking model',
    rules: {
      options: ZOD_OBJECT,
      reads: LIST,
      needs: LIST,
      training: OBJECT,
      revisedDefaults: optional(SYNC_FUNCTION),
      build: SYNC_FUNCTION,
    },
  },
  model: { noun: 'model', rules: { build: SYNC_FUNCTION } },
  verifier: { noun: 'verifier', rules: { verify: FUNCTION } },
  loss: {
    noun: 'loss',
    rules: {
      objective: optional(oneOf(...OBJECTIVE_NAMES)),
      options: optional(OPTIONS),
      loss: SYNC_FUNCTION,
    },
    closed: true,
  },
  dataSource: { noun: 'data source', rules: { read: FUNCTION } },
};

/** The kind that a definition seems to be meant as, even if it is malformed. */
function guessKind(value: Record<string, unknown>): PluginKind | undefined {
  if (value.create && value.version && value.options && !value.extends) return 'method';
  if ('extends' in value) return 'extension';
  if (value.reads || (value.build && value.needs)) return 'ranker';
  if (value.build) return 'model';
  if (value.verify) return 'verifier';
  if ('create' in value || 'version' in value) return 'method';
  if ('loss' in value) return 'loss';
  return 'read' in value ? 'dataSource' : undefined;
}

/** One, except that since release 0.1.0 a single object can be a method, a model and a verifier at once. */
export function listPluginKinds(plugin: Plugin): PluginKind[] {
  const members = plugin as unknown as Record<string, unknown>;
  const kinds = [guessKind(members) as PluginKind];
  if (kinds[0] === 'method' && members.build) kinds.push('model');
  if (['method', 'model'].includes(kinds[0]) && members.verify) kinds.push('verifier');
  return kinds;
}

/** Throws unless `value` is a well-formed definition. `origin` says where it came from, such as `plugins[0]`. */
function checkPlugin(value: unknown, origin: string): asserts value is Plugin {
  if (Array.isArray(value)) throw inputError(`${origin} is a list within a list. Spread it with "...".`);
  const kind = isRecord(value) && guessKind(value);
  if (!kind) {
    const actual = OBJECT.accepts(value)
      ? 'has no "create", "build", "verify", "loss" or "read"'
      : `is ${describeValue(value)}`;
    throw inputError(
      `${origin} ${actual}. It must come from defineMethod(), defineModel(), defineRanker(), defineLoss(), ` +
        'defineDataSource(), defineVerifier() or defineExtension().',
    );
  }
  const { noun, rules, closed } = KINDS[kind];
  const subject = `${origin}, the ${noun} ${NAME.accepts(value.name) ? `"${value.name}"` : 'with no name'}`;
  // The keys of a point's extensions are added to the method's own.
  const extensible = kind === 'method' && value.extensionPoint ? { options: ZOD_OBJECT } : undefined;
  checkMembers(value, { name: NAME, ...rules, ...extensible }, subject, { allowOthers: !closed });
}

/** The name under which a job finds a plugin. For an extension it is `POINT/NAME`. */
export const getRegistryKey = (plugin: Plugin) =>
  'extends' in plugin ? `${plugin.extends.name}/${plugin.name}` : plugin.name;

/** A process may load and check the same plugins several times. */
const printedWarnings = new Set<string>();

function warnOnce(message: string): void {
  if (!printedWarnings.has(message)) console.warn(`Warning: ${message}`);
  printedWarnings.add(message);
}

/**
 * Checks each definition. Of two with one kind and name it keeps the first, as release 0.1.0 did, and warns of the
 * other.
 */
export function checkPlugins(candidates: readonly { value: unknown; origin: string }[], warn = warnOnce): Plugin[] {
  const firstByName = new Map<string, { value: Plugin; origin: string }>();
  for (const { value, origin } of candidates) {
    checkPlugin(value, origin);
    for (const kind of listPluginKinds(value)) {
      const name = `${KINDS[kind].noun} "${getRegistryKey(value)}"`;
      const first = firstByName.get(name);
      if (!first) firstByName.set(name, { value, origin });
      else if (first.value !== value)
        warn(`${first.origin} and ${origin} are both the ${name}. Only the first is used.`);
    }
  }
  return [...new Set([...firstByName.values()].map(({ value }) => value))];
}
