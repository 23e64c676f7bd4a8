import { stat } from 'node:fs/promises';
import { parseInvitation } from '../shared/invitation.js';
import { readInput } from '../shared/node/files.js';

/** In a file, an invitation stays out of the shell's history and the list of processes. */
export async function invitationIn(text: string) {
  const inFile = !text.includes('://') && (await stat(text).catch(() => undefined))?.isDirectory() === false;
  return parseInvitation(inFile ? new TextDecoder().decode(await readInput(text)) : text);
}
