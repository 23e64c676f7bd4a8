import { readFile } from 'node:fs/promises';
import * as z from 'zod';
import { parseAddress, showAddress } from '../../shared/address.js';
import { inputError } from '../../shared/errors.js';
import { type Issued, TRUST } from '../../shared/invitation.js';
import { ifAbsent, OWNER_ONLY, writeAtomically } from '../../shared/node/files.js';
import { digestOf } from '../../shared/node/hash.js';

export const ADMIN_FILE = 'admin.json';

/** Where the server last listened, and the token that its admin calls take. */
export type AdminCredential = Issued;

/** Opens the dashboard and the metrics, and nothing else. */
export const watchTokenOf = (adminToken: string) => digestOf(`watch ${adminToken}`);

const schema = z.object({
  format: z.literal(1),
  address: z.string(),
  trust: z.string().regex(TRUST),
  token: z.string().regex(/^[0-9a-f]{64}$/),
});

export async function readAdminFile(path: string): Promise<AdminCredential | undefined> {
  const text = await readFile(path, 'utf8').catch(ifAbsent);
  if (text === undefined) return undefined;
  try {
    const { address, trust, token } = schema.parse(JSON.parse(text));
    return { address: parseAddress(address), trust, token };
  } catch {
    throw inputError(
      `${path} is damaged, or comes from a newer Covey. Delete it, and the server makes a new one when it starts.`,
    );
  }
}

export function writeAdminFile(path: string, { address, trust, token }: AdminCredential): Promise<void> {
  const content: z.output<typeof schema> = { format: 1, address: showAddress(address), trust, token };
  return writeAtomically(path, `${JSON.stringify(content, null, 2)}\n`, { mode: OWNER_ONLY });
}
