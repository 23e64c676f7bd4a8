import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { PackedError } from '../../shared/errors.js';
import { ifAbsent, OWNER_ONLY, writeAtomically } from '../../shared/node/files.js';
import type { Orders } from '../workers.js';

/** What a simulation and its workers on other machines tell each other, as files in a folder that all of them see. */
interface Notices {
  orders: Orders;
  /** For each worker, the hands of clients that it has been dealt, in order. One that has been given up has none. */
  hands: readonly (readonly (readonly string[])[])[];
  [failure: `failure-${number}`]: PackedError;
}

export const board = (folder: string) => ({
  async read<Name extends keyof Notices>(name: Name): Promise<Notices[Name] | undefined> {
    const text = await readFile(join(folder, `${name}.json`), 'utf8').catch(ifAbsent);
    return text && JSON.parse(text);
  },
  post: <Name extends keyof Notices>(name: Name, notice: Notices[Name]) =>
    writeAtomically(join(folder, `${name}.json`), JSON.stringify(notice), { mode: OWNER_ONLY }),
});
