import { existsSync } from 'node:fs';
import { basename, dirname, extname, isAbsolute, join, resolve } from 'node:path';
import type { Job } from '../methods/job.js';
import { inputError } from '../shared/errors.js';
import { readInput } from '../shared/node/files.js';
import { digestOf } from '../shared/node/hash.js';
import { isRecord, mapValues } from '../shared/records.js';
import { SettingError } from '../shared/settings.js';
import { type Keys, parseYaml, withoutNulls } from '../shared/yaml.js';
import { DEFAULT_JOB } from './default-job.js';

export interface JobFile {
  /** Not yet checked. Paths are relative to the working directory. */
  readonly written: Record<string, unknown>;
  /** Adds where the setting was written to an error about it. Other errors pass unchanged. */
  locate(error: unknown): unknown;
}

const getIn = (root: unknown, path: readonly string[]) =>
  path.reduce((value, key) => (isRecord(value) ? value[key] : undefined), root);

/** A bare name grows into `{ name }` when a key is set under it. A number picks an item of a list. */
export function setIn(root: unknown, [key, ...rest]: readonly string[], value: unknown): Keys {
  const keys = isRecord(root) ? root : typeof root === 'string' ? { name: root } : {};
  const old = keys[key];
  const [index, ...below] = rest;
  if (Array.isArray(old) && Object.hasOwn(old, index ?? '') && index !== 'length')
    return { ...keys, [key]: old.with(Number(index), below.length ? setIn(old[Number(index)], below, value) : value) };
  return { ...keys, [key]: rest.length ? setIn(old, rest, value) : value };
}

/** Makes the paths in a job relative to the working directory, given the folder of its file. */
export function resolvePaths(job: Keys, folder: string): Keys {
  const file = (value: unknown) =>
    typeof value === 'string' && value && !isAbsolute(value) ? join(folder, value) : value;
  const within = (value: unknown, changes: Record<string, (value: unknown) => unknown>) =>
    isRecord(value)
      ? mapValues(value, (each, key) => (Object.hasOwn(changes, key) ? changes[key](each) : each))
      : value;
  const source = (value: unknown) => within(file(value), { path: file });
  // What is neither there nor written as a path is a name on the Hugging Face Hub.
  const checkpoint = (value: unknown) =>
    typeof value === 'string' && (value.startsWith('.') || existsSync(join(folder, value)))
      ? resolve(folder, value)
      : value;
  const name = (value: unknown) =>
    /\.onnx$/i.test(String(value)) ? file(value) : String(value).includes('/') ? checkpoint(value) : value;
  const model = (value: unknown) =>
    isRecord(value)
      ? within(value, {
          name,
          from: value.name === 'pretrained' ? checkpoint : file,
          pretrain: source,
          encoder: checkpoint,
        })
      : name(value);
  const groups = (value: unknown) =>
    Array.isArray(value) ? value.map((group) => within(group, { model, data: source })) : value;
  return within(job, {
    model,
    models: (value) => (isRecord(value) ? mapValues(value, model) : value),
    data: (value) => within(value, { path: file }),
    public: source,
    server: (value) => within(value, { model, data: source }),
    clients: (value) => within(value, { groups }),
  }) as Keys;
}

/** Each job gets a name of its own, so that editing one starts a new run and repeating one resumes. */
export function runName(path: string, job: Job): string {
  const stem = basename(path, extname(path))
    .replace(/[^\w.-]+/g, '-')
    .replace(/^[_.-]+/, '')
    .slice(0, 48);
  return `${stem || 'job'}-${digestOf(JSON.stringify({ ...job, rounds: 0 })).slice(0, 8)}`;
}

function parseOverride(text: string) {
  const [, key, value] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (!key) throw inputError(`--set ${text}: write KEY=VALUE, such as --set train.epochs=2.`);
  return { text, path: key.split('.'), value: parseYaml(value, () => `--set ${text}`).value };
}

export const withOverrides = (job: Keys, sets: readonly string[]): Keys =>
  withoutNulls(sets.map(parseOverride).reduce((keys, each) => setIn(keys, each.path, each.value), job));

/**
 * Reads a job file, and applies `KEY=VALUE` overrides. A simulation that names no data runs on the embedded e-mails,
 * and then takes the default job's value for each top-level key that the file leaves out.
 */
export async function readJobFile(
  path: string | undefined,
  sets: readonly string[],
  purpose: 'simulation' | 'deployment',
): Promise<JobFile> {
  const text = path === undefined ? '' : new TextDecoder().decode(await readInput(path));
  const { value, lineOf } = parseYaml(text, (line) => `${path}, line ${line}`);
  if (value !== null && !isRecord(value)) throw inputError(`${path}: a job is a set of keys, such as "rounds: 10".`);
  const written = resolvePaths(withoutNulls(value ?? {}), dirname(path ?? '.'));

  const overrides = sets.map(parseOverride);
  const override = (base: Keys) => withOverrides(base, sets);
  const embedded =
    purpose === 'simulation' &&
    ['path', 'generate'].every((key) => getIn(override(written), ['data', key]) === undefined);
  return {
    written: override(embedded ? { ...DEFAULT_JOB, ...written } : written),
    locate(error) {
      if (!(error instanceof SettingError)) return error;
      const flag = overrides.findLast((each) =>
        each.path.every((key, i) => i >= error.path.length || key === error.path[i]),
      );
      const line = lineOf(error.path);
      const where = flag ? `--set ${flag.text}` : line ? `${path}, line ${line}` : path;
      return where ? inputError(`${where}: ${error.message}`) : error;
    },
  };
}
