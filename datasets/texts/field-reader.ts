import { isRecord } from '../../shared/objects.js';

/** Whether a field holds nothing, as when a table's gap was exported. */
const isBlank = (value: unknown) =>
  value === undefined || value === null || value === '' || (Array.isArray(value) && value.length === 0);

/** Reads the fields of a JSON object, and remembers which were read, so that the others can be reported. */
export class FieldReader {
  readonly #used = new Set<string>();
  readonly #children: FieldReader[] = [];

  /** `prefix` is the object's path in its record, such as `messages[].`. */
  constructor(
    private readonly fields: Readonly<Record<string, unknown>>,
    private readonly prefix = '',
  ) {}

  /** Whether the object has this field, even as a null. */
  has(name: string): boolean {
    return Object.hasOwn(this.fields, name);
  }

  /** A field's value, without counting it as read. A null is a missing field. */
  peek(name: string): unknown {
    return this.has(name) ? (this.fields[name] ?? undefined) : undefined;
  }

  /** The first of these names that holds something, or else the first that the object has. */
  find(...names: string[]): string | undefined {
    return names.find((name) => !isBlank(this.peek(name))) ?? names.find((name) => this.peek(name) !== undefined);
  }

  /** The value of the first of these fields that the object has. */
  read(...names: string[]): unknown {
    const name = this.find(...names);
    if (name === undefined) return undefined;
    this.#used.add(name);
    return this.peek(name);
  }

  /** As `read`, for a field that must be text or a number. */
  readText(...names: string[]): string | undefined {
    const value = this.read(...names);
    if (value === undefined) return undefined;
    if (typeof value !== 'string' && typeof value !== 'number')
      throw new Error(`"${this.prefix}${this.find(...names)}" must be text`);
    return String(value);
  }

  /** A reader for an object within this one, at a `path` such as `messages[]`. Nothing, if `value` is no object. */
  open(path: string, value: unknown): FieldReader | undefined {
    if (!isRecord(value)) return undefined;
    const child = new FieldReader(value, `${this.prefix}${path}.`);
    this.#children.push(child);
    return child;
  }

  /** The names of the fields that are not null. */
  listNames(): string[] {
    return Object.keys(this.fields).filter((name) => this.peek(name) !== undefined);
  }

  /** The paths of the fields that hold something and were never read. */
  listUnused(): string[] {
    const own = this.listNames().filter((name) => !this.#used.has(name) && !isBlank(this.fields[name]));
    return [...own.map((name) => this.prefix + name), ...this.#children.flatMap((child) => child.listUnused())];
  }
}
