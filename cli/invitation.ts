import { stat } from 'node:fs/promises';
import { parseInvitation } from '../federation/invitation.js';
import { readInput } from '../shared/node/files.js';

/** In a file, an invitation stays out of the shell's history and the list of processes. */
export async function readInvitation(text: string) {
  const isFile = !text.includes('://') && (await stat(text).catch(() => undefined))?.isDirectory() === false;
  return parseInvitation(isFile ? new TextDecoder().decode(await readInput(text)) : text);
}
