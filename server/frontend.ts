import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { DEFAULT_ADDRESS, formatAddress, isLoopback, parseAddress } from '../shared/address.js';
import { DisposerStack } from '../shared/async/disposer-stack.js';
import { secureRandomHex } from '../shared/digest.js';
import { inputError } from '../shared/errors.js';
import { ADMIN_FILE, readAdminFile, writeAdminFile } from './access/admin-file.js';
import { AuditLog } from './access/audit.js';
import { Authenticator, type AuthenticatorOptions } from './access/authenticator.js';
import { loadOrCreateCertificate, readCertificate } from './access/certificate.js';
import { SiteRegistry } from './access/site-registry.js';
import { AdminHandlers, isWildcard, type JobAdmin } from './rpc/admin-handlers.js';
import { RunRouter } from './rpc/run-router.js';
import { openServerStore } from './storage/sqlite-server-store.js';
import type { LeaderTerm, ServerStore } from './storage/storage.js';
import { createFederationCalls } from './transport/calls.js';
import { createGrpcServer } from './transport/grpc.js';
import { createHttpHandler, parseOrigin } from './transport/http-routes.js';
import { listen } from './transport/listener.js';

export interface FrontendOptions extends Pick<AuthenticatorOptions, 'callRate'> {
  /** HOST:PORT. Port 0 takes any free one. */
  readonly listen?: string;
  /** The paths of a certificate and key of the user's own. By default the server makes its own. */
  readonly tls?: { readonly cert: string; readonly key: string };
  /** No TLS, for a server behind a proxy that provides it. Sites still need invitations. */
  readonly plaintext?: boolean;
  /** A server on loopback otherwise lets any process on the machine join. */
  readonly inviteOnly?: boolean;
  /** Of pages, other than the server's own, that may use the SDK with it. */
  readonly allowOrigins?: readonly string[];
  /** A file to append every event to. */
  readonly log?: string;
  /** Where its records and secrets are, if not in its folder. */
  readonly term?: LeaderTerm;
}

/** A server's standing parts: its port, and all that says who may call it. */
export interface Frontend {
  readonly address: string;
  readonly trust: string;
  /** Whether a bare address will do to join. */
  readonly open: boolean;
  readonly router: RunRouter;
  close(): Promise<void>;
}

/** What a server keeps of its own, beside any run. */
export interface ServerStores {
  readonly store: ServerStore;
  readonly audit: AuditLog;
}

export interface FrontendSetup {
  /** Its owner must hold the lock on it. */
  readonly folder: string;
  readonly moreJobs: boolean;
  jobs(stores: ServerStores, router: RunRouter): JobAdmin | Promise<JobAdmin>;
}

/** What lets a simulation's workers in from other machines: its address, a file for its certificate, and their one key. */
export interface WorkerEndpoint {
  readonly listen: string;
  readonly certificatePath: string;
  key(): Promise<string>;
}

/** For a simulation: with no invitations and no admin, and by default on loopback in plain text. */
export async function openSimulationFrontend(workerEndpoint?: WorkerEndpoint): Promise<Frontend> {
  const router = new RunRouter(false, {});
  const authenticator = new Authenticator({ open: true, onlyKey: await workerEndpoint?.key() });
  const certificate = workerEndpoint && (await loadOrCreateCertificate(workerEndpoint.certificatePath));
  const listener = await listen(
    { grpc: createGrpcServer(authenticator, createFederationCalls(authenticator, router)) },
    parseAddress(workerEndpoint?.listen ?? '127.0.0.1:0'),
    certificate,
  );
  return {
    address: formatAddress(listener.address),
    trust: certificate?.fingerprint ?? 'plain',
    open: true,
    router,
    close: async () => listener.close(),
  };
}

export async function openFrontend(
  { folder, moreJobs, jobs }: FrontendSetup,
  options: FrontendOptions,
): Promise<Frontend> {
  const { tls, plaintext, inviteOnly, callRate, term } = options;
  const listenAddress = parseAddress(options.listen ?? DEFAULT_ADDRESS);
  const origins = (options.allowOrigins ?? []).map(parseOrigin);
  if (tls && plaintext) throw inputError('--plaintext turns TLS off, so it cannot go with a certificate.');
  const accessFolder = join(folder, 'access');
  const adminPath = join(folder, ADMIN_FILE);
  await mkdir(accessFolder, { recursive: true, mode: 0o700 });
  const certificate = plaintext
    ? undefined
    : await (tls ? readCertificate(tls) : loadOrCreateCertificate(join(accessFolder, 'tls.pem'), term));
  const adminToken = term
    ? await term.secret('admin token', async () => secureRandomHex(32))
    : ((await readAdminFile(adminPath))?.token ?? secureRandomHex(32));

  return DisposerStack.disposeOnError(async (disposers) => {
    const store = term?.server ?? openServerStore(join(accessFolder, 'server.sqlite'));
    const audit = new AuditLog(join(accessFolder, 'audit.jsonl'));
    disposers.add(() => store.close());
    const siteRegistry = new SiteRegistry(store, audit, {
      invitations: await store.invitations(),
      sites: await store.sites(),
    });
    // A proxy on this machine would make every stranger look local.
    const open = isLoopback(listenAddress.host) && !inviteOnly && !plaintext;
    const authenticator = new Authenticator({ access: { directory: siteRegistry, audit, adminToken }, open, callRate });
    const router = new RunRouter(moreJobs, { siteRegistry, audit });
    const trust = certificate?.fingerprint ?? 'plain';
    const endpoint = () => ({ address: listener.address, trust, selfSigned: !tls && !plaintext });
    const admin: AdminHandlers = new AdminHandlers(
      siteRegistry,
      router,
      await jobs({ store, audit }, router),
      endpoint,
    );
    const calls = createFederationCalls(authenticator, router);
    const web = createHttpHandler({ authenticator, calls, origins, jobs: admin.jobs, router });
    const listener = await listen(
      { grpc: createGrpcServer(authenticator, calls, admin), web },
      listenAddress,
      certificate,
    );
    disposers.add(() => {
      router.setRun(undefined);
      listener.close();
    });

    const { address } = listener;
    await writeAdminFile(adminPath, {
      address: isWildcard(address) ? { ...address, host: '127.0.0.1' } : address,
      trust,
      token: adminToken,
    });
    audit.record('started', { address: formatAddress(address), trust, open });
    return { address: formatAddress(address), trust, open, router, close: () => disposers.dispose() };
  });
}
