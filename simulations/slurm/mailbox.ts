import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { PackedError } from '../../shared/errors.js';
import { ignoreNotFound, OWNER_ONLY, writeAtomically } from '../../shared/node/files.js';
import type { WorkerConfig } from '../launcher.js';

/** Messages between a simulation and its Slurm workers. Each is a JSON file in a folder that all nodes see. */
interface MailboxMessages {
  config: WorkerConfig;
  /**
   * For each worker, its groups of clients: the initial one, then any taken over from lost workers. A lost worker has
   * none.
   */
  shards: readonly (readonly (readonly string[])[])[];
  [failure: `failure-${number}`]: PackedError;
}

export const openMailbox = (folder: string) => ({
  async read<Name extends keyof MailboxMessages>(name: Name): Promise<MailboxMessages[Name] | undefined> {
    const text = await readFile(join(folder, `${name}.json`), 'utf8').catch(ignoreNotFound);
    return text && JSON.parse(text);
  },
  post: <Name extends keyof MailboxMessages>(name: Name, message: MailboxMessages[Name]) =>
    writeAtomically(join(folder, `${name}.json`), JSON.stringify(message), { mode: OWNER_ONLY }),
});
