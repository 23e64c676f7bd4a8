import { join } from 'node:path';
import { DEFAULT_ADDRESS, formatAddress, isLoopback, parseAddress } from '../shared/address.js';
import type { DisposerStack } from '../shared/async/disposer-stack.js';
import { secureRandomHex } from '../shared/digest.js';
import { inputError } from '../shared/errors.js';
import { ADMIN_FILE, readAdminFile, writeAdminFile } from './access/admin-file.js';
import type { AuditLog } from './access/audit-log.js';
import { Authenticator, type AuthenticatorOptions } from './access/authenticator.js';
import { type Certificate, loadOrCreateCertificate, readCertificate } from './access/certificate.js';
import type { AccessRecords } from './access/open-access-stores.js';
import { DashboardFeed } from './dashboard/feed.js';
import { AdminHandlers, isWildcard, type JobAdmin } from './rpc/admin-handlers.js';
import { RunRouter } from './rpc/run-router.js';
import type { LeaderTerm } from './storage/store-interfaces.js';
import { createFederationCalls } from './transport/call-table.js';
import { ConnectionLimiter, readOpenFileLimit } from './transport/connection-limiter.js';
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
  /** The origins of pages, other than the server's own, that may use the SDK with it. */
  readonly allowOrigins?: readonly string[];
  /** A file to append every event to. */
  readonly log?: string;
  /** The shared storage that holds its records and secrets in place of its folder, for a server with standbys. */
  readonly term?: LeaderTerm;
}

/** The network side of a server: its port, TLS, authentication and admin service. */
export interface Frontend {
  readonly address: string;
  /** What clients pin: the certificate's fingerprint, or `plain` without TLS. */
  readonly trust: string;
  /** Whether clients may join with no invitation. */
  readonly open: boolean;
  readonly router: RunRouter;
}

/** What a frontend leads its callers to. */
export interface FrontendServices {
  /** The server's folder, which the caller must have locked. */
  readonly folder: string;
  readonly access: AccessRecords;
  readonly router: RunRouter;
  readonly jobs: JobAdmin;
}

/** Lets a simulation's workers in from other machines: an address, a file for the certificate, and their one key. */
export interface WorkerEndpoint {
  readonly listen: string;
  readonly certificatePath: string;
  key(): Promise<string>;
}

function createConnectionLimiter(authenticator: Authenticator, audit?: AuditLog): ConnectionLimiter {
  const openFileLimit = readOpenFileLimit();
  const reason = `The limit of ${openFileLimit} open files leaves no room for another connection. Raise "ulimit -n".`;
  return new ConnectionLimiter({
    openFileLimit,
    isValidCredential: (bearer) => authenticator.isValidCredential(bearer),
    onFull(from) {
      try {
        audit?.record('refused', { reason, from });
      } catch {
        // A stranger's connection must not end the process, even if the disk is full.
      }
    },
  });
}

/** A simulation has no invitations and no admin, and by default listens on loopback in plain text. */
export async function openSimulationFrontend(
  workerEndpoint: WorkerEndpoint | undefined,
  disposers: DisposerStack,
): Promise<Frontend> {
  const router = new RunRouter({ moreJobs: false });
  const authenticator = new Authenticator({ open: true, onlyKey: await workerEndpoint?.key() });
  const certificate = workerEndpoint && (await loadOrCreateCertificate(workerEndpoint.certificatePath));
  const connections = createConnectionLimiter(authenticator);
  const grpc = createGrpcServer(authenticator, connections, createFederationCalls(authenticator, router));
  const listener = await listen(
    { grpc },
    connections,
    parseAddress(workerEndpoint?.listen ?? '127.0.0.1:0'),
    certificate,
  );
  disposers.add(() => listener.close());
  return { address: formatAddress(listener.address), trust: certificate?.fingerprint ?? 'plain', open: true, router };
}

async function loadCertificate(
  { privateFolder }: AccessRecords,
  { tls, plaintext, term }: FrontendOptions,
): Promise<Certificate | undefined> {
  if (tls && plaintext) throw inputError('--plaintext turns TLS off, so it cannot go with a certificate.');
  if (plaintext) return undefined;
  return tls ? readCertificate(tls) : loadOrCreateCertificate(join(privateFolder, 'tls.pem'), term);
}

async function loadOrCreateAdminToken(adminPath: string, term?: LeaderTerm): Promise<string> {
  const createToken = async () => secureRandomHex(32);
  if (term) return term.secret('admin token', createToken);
  return (await readAdminFile(adminPath))?.token ?? createToken();
}

/** Listens until `disposers` run, and writes the file from which admin commands learn the address and the token. */
export async function openFrontend(
  { folder, access, router, jobs }: FrontendServices,
  options: FrontendOptions,
  disposers: DisposerStack,
): Promise<Frontend> {
  const { tls, plaintext, inviteOnly, callRate, term } = options;
  const { siteRegistry, audit } = access;
  const listenAddress = parseAddress(options.listen ?? DEFAULT_ADDRESS);
  const origins = (options.allowOrigins ?? []).map(parseOrigin);
  const certificate = await loadCertificate(access, options);
  const trust = certificate?.fingerprint ?? 'plain';
  const adminPath = join(folder, ADMIN_FILE);
  const adminToken = await loadOrCreateAdminToken(adminPath, term);
  // Plain text is for use behind a proxy, and a proxy on this machine would make every stranger look local.
  const open = isLoopback(listenAddress.host) && !inviteOnly && !plaintext;

  const authenticator = new Authenticator({ access: { siteRegistry, audit, adminToken }, open, callRate });
  const calls = createFederationCalls(authenticator, router);
  // The port is known only once it is bound, and no admin call can come before that.
  const getEndpoint = () => ({ address: listener.address, trust, selfSigned: !tls && !plaintext });
  const admin: AdminHandlers = new AdminHandlers(siteRegistry, router, jobs, getEndpoint);
  const connections = createConnectionLimiter(authenticator, audit);
  const grpc = createGrpcServer(authenticator, connections, calls, admin);
  const dashboard = new DashboardFeed({ jobs, router, siteRegistry });
  const web = createHttpHandler({ dashboard, authenticator, connections, calls, origins, jobs, router });
  const listener = await listen({ grpc, web }, connections, listenAddress, certificate);
  disposers.add(() => {
    router.setRun(undefined);
    listener.close();
  });
  disposers.add(() => dashboard.close());

  const { address } = listener;
  const localAddress = isWildcard(address) ? { ...address, host: '127.0.0.1' } : address;
  await writeAdminFile(adminPath, { address: localAddress, trust, token: adminToken });
  audit.record('started', { address: formatAddress(address), trust, open });
  return { address: formatAddress(address), trust, open, router };
}
