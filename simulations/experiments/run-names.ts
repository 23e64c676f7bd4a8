// A trial's run folder is named by a hash of all that decides its result. So a repeated command resumes, experiments
// share the runs of equal jobs, and a result is never taken from before a change to the job, its data or its plugin.
import { createHash } from 'node:crypto';
import { createReadStream, existsSync } from 'node:fs';
import { join, resolve, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { findFiles } from '../../datasets/node/files.js';
import type { Job } from '../../federation/job.js';
import { loadPlugins } from '../../jobs/node/plugins.js';
import { inputError } from '../../shared/errors.js';
import { describeFileError, readInput, statInput } from '../../shared/node/files.js';
import { sha256Sync } from '../../shared/node/hash.js';

/** The keys of a job that may name a file or a folder. */
const PATH_KEYS = ['path', 'from', 'encoder'];
const NAME_LENGTH = 16;

interface RunIdentity {
  readonly job: Job;
  /** The name of a data set that the job does not name itself. */
  readonly dataset?: string;
  /** The names of the runs that it starts from, and of any back end but the CPU. */
  readonly dependencies: readonly string[];
}

async function describePluginFile(path: string) {
  const names = (await loadPlugins([path])).map(({ name }) => name);
  return { names, digest: sha256Sync(await readInput(path.startsWith('file:') ? fileURLToPath(path) : path)) };
}

/** The experiment's own output does not count, if it lies among the data. */
async function hashContent(path: string, out: string): Promise<string> {
  const isFolder = (await statInput(path)).isDirectory();
  const hash = createHash('sha256');
  for (const names of isFolder ? await findFiles(path, /./) : [[]]) {
    const file = join(path, ...names);
    if (resolve(file).startsWith(resolve(out) + sep) && !resolve(path).startsWith(resolve(out) + sep)) continue;
    hash.update(JSON.stringify(names));
    try {
      for await (const chunk of createReadStream(file)) hash.update(chunk);
    } catch (error) {
      throw inputError(`Cannot read ${file}: ${describeFileError(error)}.`);
    }
  }
  return hash.digest('hex');
}

function listPaths(job: Job): string[] {
  const paths: string[] = [];
  JSON.stringify(job, (key, value) => {
    if (PATH_KEYS.includes(key) && typeof value === 'string' && existsSync(value)) paths.push(value);
    return value;
  });
  return paths;
}

/** Returns the function that names a run. A file counts by its content and not by its path, so a project can be moved. */
export async function createRunNamer(pluginPaths: readonly string[], out: string) {
  const pluginFiles = await Promise.all(pluginPaths.map(describePluginFile));
  const digestByPath = new Map<string, string>();
  return async ({ job, dataset, dependencies }: RunIdentity): Promise<string> => {
    for (const path of listPaths(job))
      if (!digestByPath.has(path)) digestByPath.set(path, await hashContent(path, out));
    // A job names a plugin by a value, by a key, or by the scheme of a data source. The baselines name none, and stay.
    const jobJson = JSON.stringify(job);
    const isNamed = (name: string) => jobJson.includes(`"${name}"`) || jobJson.includes(`"${name}:`);
    const pluginDigests = pluginFiles.filter(({ names }) => names.some(isNamed)).map(({ digest }) => digest);
    const identity = JSON.stringify([dataset, job, ...dependencies, ...pluginDigests.sort()], (key, value) =>
      PATH_KEYS.includes(key) ? (digestByPath.get(value) ?? value) : value,
    );
    return sha256Sync(identity).slice(0, NAME_LENGTH);
  };
}
