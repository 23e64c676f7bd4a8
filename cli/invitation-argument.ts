import { stat } from 'node:fs/promises';
import { readInputText } from '../datasets/node/files.js';
import { parseInvitation } from '../federation/invitation.js';

/**
 * Takes an invitation, or the path of a file with one. A file keeps it out of the shell's history and the process list.
 */
export async function readInvitation(text: string) {
  const isFile = !text.includes('://') && (await stat(text).catch(() => undefined))?.isDirectory() === false;
  return parseInvitation(isFile ? await readInputText(text) : text);
}
