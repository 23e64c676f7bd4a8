import { existsSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import type { DisposerStack } from '../../shared/async/disposer-stack.js';
import { openSqliteServerStore } from '../storage/sqlite-server-store.js';
import type { LeaderTerm, ServerStore } from '../storage/store-interfaces.js';
import { AuditLog } from './audit-log.js';
import { SiteRegistry } from './site-registry.js';

/** What a server stores beside its runs: who may join, who did what, and in `store` also the queue of jobs. */
export interface AccessRecords {
  /** The folder that only the server's own user can read. */
  readonly privateFolder: string;
  readonly store: ServerStore;
  readonly audit: AuditLog;
  readonly siteRegistry: SiteRegistry;
}

/** The caller must hold the lock on `serverFolder`. With a `term`, invitations and sites are in the shared database. */
export async function openAccessRecords(
  serverFolder: string,
  term: LeaderTerm | undefined,
  disposers: DisposerStack,
): Promise<AccessRecords> {
  const privateFolder = join(serverFolder, 'access');
  await mkdir(privateFolder, { recursive: true, mode: 0o700 });
  const evidence = ['audit.jsonl', 'tls.pem'].find((name) => existsSync(join(privateFolder, name)));
  const store = term?.server ?? openSqliteServerStore(join(privateFolder, 'server.sqlite'), evidence);
  disposers.add(() => store.close());
  const audit = new AuditLog(join(privateFolder, 'audit.jsonl'));
  const stored = { invitations: await store.invitations(), sites: await store.sites() };
  return { privateFolder, store, audit, siteRegistry: new SiteRegistry(store, audit, stored) };
}
