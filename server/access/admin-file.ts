import { readFile } from 'node:fs/promises';
import * as z from 'zod';
import { type IssuedInvitation, TRUST_PATTERN } from '../../federation/invitation.js';
import { formatAddress, parseAddress } from '../../shared/address.js';
import { inputError } from '../../shared/errors.js';
import { ignoreNotFound, OWNER_ONLY, writeAtomically } from '../../shared/node/files.js';
import { sha256Sync } from '../../shared/node/hash.js';

export const ADMIN_FILE = 'admin.json';

/** Where the server last listened, and the token that its admin calls take. */
export type AdminCredential = IssuedInvitation;

/** Opens the dashboard and the metrics, and nothing else. */
export const deriveMonitoringToken = (adminToken: string) => sha256Sync(`watch ${adminToken}`);

const adminFileSchema = z.object({
  format: z.literal(1),
  address: z.string(),
  trust: z.string().regex(TRUST_PATTERN),
  token: z.string().regex(/^[0-9a-f]{64}$/),
});

export async function readAdminFile(path: string): Promise<AdminCredential | undefined> {
  const text = await readFile(path, 'utf8').catch(ignoreNotFound);
  if (text === undefined) return undefined;
  try {
    const { address, trust, token } = adminFileSchema.parse(JSON.parse(text));
    return { address: parseAddress(address), trust, token };
  } catch {
    throw inputError(
      `${path} is damaged, or comes from a newer Covey. Delete it, and the server makes a new one when it starts.`,
    );
  }
}

export function writeAdminFile(path: string, { address, trust, token }: AdminCredential): Promise<void> {
  const content: z.output<typeof adminFileSchema> = { format: 1, address: formatAddress(address), trust, token };
  return writeAtomically(path, `${JSON.stringify(content, null, 2)}\n`, { mode: OWNER_ONLY });
}
