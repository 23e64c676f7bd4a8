import * as z from 'zod';
import { CoveyError } from './errors.js';
import { isRecord } from './objects.js';
import { suggestName } from './suggest.js';

export type KeyPath = readonly PropertyKey[];

/** An invalid setting. A caller that knows where it was written can add the file and line. */
export class SettingError extends CoveyError {
  constructor(
    readonly path: KeyPath,
    problem: string,
  ) {
    super('input', path.length ? `${path.join('.')}: ${problem}` : problem);
  }
}

/** A choice with options, written `{ name: x, ... }`. A bare name works too, and with no name it is `fallback`. */
export function namedChoice<Schema extends z.ZodType>(schema: Schema, fallback: string) {
  const expandShorthand = (value: unknown) => {
    if (typeof value === 'string') return { name: value };
    return isRecord(value) ? { name: fallback, ...value } : value;
  };
  return z.preprocess(expandShorthand, schema).prefault(fallback);
}

const typeNames: Record<string, string> = {
  int: 'a whole number',
  object: 'a set of keys',
  record: 'a set of keys',
  array: 'a list',
  tuple: 'a list',
  boolean: 'true or false',
  string: 'text',
};

function describeIssue(issue: z.core.$ZodRawIssue): string | undefined {
  const actual = typeof issue.input === 'number' ? issue.input : JSON.stringify(issue.input);
  switch (issue.code) {
    case 'unrecognized_keys': {
      const schema = issue.inst as z.ZodObject | z.ZodRecord<z.ZodEnum>;
      const knownKeys = schema instanceof z.ZodRecord ? schema.keyType.options.map(String) : Object.keys(schema.shape);
      return `unknown key. ${suggestName(issue.keys[0], knownKeys)}`;
    }
    case 'invalid_union': {
      if (!(issue.inst instanceof z.ZodDiscriminatedUnion) || !isRecord(issue.input)) return undefined;
      const names = issue.inst.options.map(
        (option) => (option as z.ZodObject<{ name: z.ZodLiteral<string> }>).shape.name.value,
      );
      return `"${issue.input.name}" is not known. ${suggestName(String(issue.input.name), names)}`;
    }
    case 'invalid_value':
      return `${actual} is not known. ${suggestName(String(issue.input), issue.values.map(String))}`;
    case 'invalid_type':
      return issue.input === undefined
        ? 'it must be given.'
        : `it must be ${typeNames[issue.expected] ?? `a ${issue.expected}`}, not ${actual}.`;
    case 'too_small':
      if (typeof issue.input !== 'number') return `it must have a length of at least ${issue.minimum}.`;
      return `it must be ${issue.inclusive ? 'at least' : 'above'} ${issue.minimum}, not ${actual}.`;
    case 'too_big':
      return typeof issue.input === 'number'
        ? `it must be ${issue.inclusive ? 'at most' : 'below'} ${issue.maximum}, not ${actual}.`
        : undefined;
    default:
      return undefined;
  }
}

/** Parses what a user wrote. An unknown key is reported before all else, since a typo is often the cause of the rest. */
export function parseSettings<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  prefix: KeyPath = [],
): z.output<Schema> {
  const result = schema.safeParse(value, { error: describeIssue });
  if (result.success) return result.data;
  const issue = result.error.issues.find(({ code }) => code === 'unrecognized_keys') ?? result.error.issues[0];
  throw new SettingError(
    [...prefix, ...issue.path, ...(issue.code === 'unrecognized_keys' ? [issue.keys[0]] : [])],
    issue.message,
  );
}

/**
 * A group of options that can be switched: `true` takes every default, and `false` is the same as leaving the key out.
 */
export const toggleable = <Schema extends z.ZodType>(schema: Schema) =>
  z.preprocess((value) => {
    if (value === false) return undefined;
    return value === true ? {} : value;
  }, schema.optional());

/** A definition whose defaults have improved since it was released. */
export interface RevisesDefaults {
  /** Options for new jobs, under those that the job wrote. A stored run, or a job with `defaults: 1`, does not get them. */
  revisedDefaults?(written: Readonly<Record<string, unknown>>): Readonly<Record<string, unknown>>;
}
