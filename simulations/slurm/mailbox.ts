import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { PackedError } from '../../shared/errors.js';
import { ignoreNotFound, OWNER_ONLY, writeAtomically } from '../../shared/node/files.js';
import type { WorkerConfig } from '../launcher.js';

/** What a simulation and its workers on other machines tell each other, as files in a folder that all of them see. */
interface MailboxMessages {
  orders: WorkerConfig;
  /** For each worker, the hands of clients that it has been dealt, in order. One that has been given up has none. */
  hands: readonly (readonly (readonly string[])[])[];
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
