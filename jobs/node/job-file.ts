import { existsSync } from 'node:fs';
import { basename, dirname, extname, isAbsolute, join, resolve } from 'node:path';
import { parseSourceUrl } from '../../datasets/data-source.js';
import { readInputText } from '../../datasets/node/files.js';
import { isExternalModel } from '../../domains/job-models.js';
import type { Job } from '../../federation/job.js';
import { inputError } from '../../shared/errors.js';
import { sha256Sync } from '../../shared/node/hash.js';
import { isRecord, mapValues } from '../../shared/objects.js';
import { SettingError } from '../../shared/settings.js';
import { parseYaml, withoutNulls, type YamlMapping } from '../../shared/yaml.js';
import { DEFAULT_JOB } from '../default-job.js';
import type { ResolvedJob } from '../resolve.js';

export interface JobFile {
  /** The job as it was written, not yet checked. Its paths are relative to the working directory. */
  readonly written: Record<string, unknown>;
  /** Adds where the setting was written to an error about it. Other errors pass unchanged. */
  locate(error: unknown): unknown;
}

export const getIn = (root: unknown, path: readonly string[]) =>
  path.reduce((value, key) => (isRecord(value) ? value[key] : undefined), root);

/** A copy of `root` with a value set at a path. A bare name grows into `{ name }` when a key is set under it. A number picks an item of a list. */
export function setIn(root: unknown, [key, ...rest]: readonly string[], value: unknown): YamlMapping {
  const keys = isRecord(root) ? root : typeof root === 'string' ? { name: root } : {};
  const current = keys[key];
  const [index, ...deeperPath] = rest;
  if (Array.isArray(current) && Object.hasOwn(current, index ?? '') && index !== 'length')
    return {
      ...keys,
      [key]: current.with(Number(index), deeperPath.length ? setIn(current[Number(index)], deeperPath, value) : value),
    };
  return { ...keys, [key]: rest.length ? setIn(current, rest, value) : value };
}

/** Makes the paths in a job relative to the working directory, given the folder of its file. Placeholders stay. */
export function resolvePaths(job: YamlMapping, folder: string, isPlaceholder = (_text: string) => false): YamlMapping {
  const resolveFile = (value: unknown) =>
    typeof value === 'string' && value && !isAbsolute(value) && !parseSourceUrl(value) && !isPlaceholder(value)
      ? join(folder, value)
      : value;
  const mapFields = (value: unknown, resolvers: Record<string, (value: unknown) => unknown>) =>
    isRecord(value)
      ? mapValues(value, (each, key) => (Object.hasOwn(resolvers, key) ? resolvers[key](each) : each))
      : value;
  const resolveSource = (value: unknown) => mapFields(resolveFile(value), { path: resolveFile });
  // What is neither there nor written as a path is a name on the Hugging Face Hub.
  const resolveCheckpoint = (value: unknown) =>
    typeof value === 'string' && (value.startsWith('.') || existsSync(join(folder, value)))
      ? resolve(folder, value)
      : value;
  const resolveModelName = (value: unknown) => {
    if (/\.onnx$/i.test(String(value))) return resolveFile(value);
    return String(value).includes('/') ? resolveCheckpoint(value) : value;
  };
  const resolveModel = (value: unknown) =>
    isRecord(value)
      ? mapFields(value, {
          name: resolveModelName,
          from: value.name === 'pretrained' || value.name === 'encoder' ? resolveCheckpoint : resolveFile,
          pretrain: resolveSource,
          encoder: resolveCheckpoint,
        })
      : resolveModelName(value);
  const resolveGroups = (value: unknown) =>
    Array.isArray(value) ? value.map((group) => mapFields(group, { model: resolveModel, data: resolveSource })) : value;
  return mapFields(job, {
    model: resolveModel,
    models: (value) => (isRecord(value) ? mapValues(value, resolveModel) : value),
    data: (value) => mapFields(value, { path: resolveFile }),
    public: resolveSource,
    server: (value) => mapFields(value, { model: resolveModel, data: resolveSource }),
    clients: (value) => mapFields(value, { groups: resolveGroups }),
  }) as YamlMapping;
}

/** Each job gets a name of its own, so that editing one starts a new run and repeating one resumes. */
export function deriveRunName(path: string, job: Job): string {
  const stem = basename(path, extname(path))
    .replace(/[^\w.-]+/g, '-')
    .replace(/^[_.-]+/, '')
    .slice(0, 48);
  const digest = sha256Sync(JSON.stringify({ ...job, rounds: 0, schedule: undefined, defaults: undefined }));
  return `${stem || 'job'}-${digest.slice(0, 8)}`;
}

/** The job's name, or the one that it had with the first defaults if only that one `exists`. */
export function chooseRunName(
  path: string,
  { job, withFirstDefaults }: ResolvedJob,
  exists: (name: string) => boolean,
): string {
  const names = [job, withFirstDefaults?.job].flatMap((each) => (each ? [deriveRunName(path, each)] : []));
  return names.find(exists) ?? names[0];
}

function parseOverride(text: string) {
  const [, key, value] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (!key) throw inputError(`--set ${text}: write KEY=VALUE, such as --set train.epochs=2.`);
  return { text, path: key.split('.'), value: parseYaml(value, () => `--set ${text}`).value };
}

export const applyOverrides = (job: YamlMapping, assignments: readonly string[]): YamlMapping =>
  withoutNulls(assignments.map(parseOverride).reduce((keys, each) => setIn(keys, each.path, each.value), job));

/** Whether a simulation of this job has no data of its own, and so builds on the default job. An external model reads none. */
export const needsEmbeddedData = (job: YamlMapping): boolean =>
  !isExternalModel(job.model) && ['path', 'generate'].every((key) => getIn(job, ['data', key]) === undefined);

/**
 * Reads a job file, and applies `KEY=VALUE` overrides. A simulation that names no data runs on the embedded e-mails,
 * and then takes the default job's value for each top-level key that the file leaves out.
 */
export async function readJobFile(
  path: string | undefined,
  assignments: readonly string[],
  purpose: 'simulation' | 'deployment',
): Promise<JobFile> {
  const text = path === undefined ? '' : await readInputText(path);
  const { value, lineOf } = parseYaml(text, (line) => `${path}, line ${line}`);
  if (value !== null && !isRecord(value)) throw inputError(`${path}: a job is a set of keys, such as "rounds: 10".`);
  const rawJob = resolvePaths(withoutNulls(value ?? {}), dirname(path ?? '.'));

  const overrides = assignments.map(parseOverride);
  const applyAssignments = (base: YamlMapping) => applyOverrides(base, assignments);
  const usesEmbeddedData = purpose === 'simulation' && needsEmbeddedData(applyAssignments(rawJob));
  return {
    written: applyAssignments(usesEmbeddedData ? { ...DEFAULT_JOB, ...rawJob } : rawJob),
    locate(error) {
      if (!(error instanceof SettingError)) return error;
      const matchingOverride = overrides.findLast((each) =>
        each.path.every((key, i) => i >= error.path.length || key === error.path[i]),
      );
      const line = lineOf(error.path);
      const where = matchingOverride ? `--set ${matchingOverride.text}` : line ? `${path}, line ${line}` : path;
      return where ? inputError(`${where}: ${error.message}`) : error;
    },
  };
}
