import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { DEFAULT_ADDRESS, isLoopback, parseAddress, showAddress } from '../shared/address.js';
import { CleanUps } from '../shared/clean-ups.js';
import { secretHex } from '../shared/digest.js';
import { inputError } from '../shared/errors.js';
import { ADMIN_FILE, readAdminFile, writeAdminFile } from './access/admin-file.js';
import { AuditLog } from './access/audit.js';
import { ownCertificate, readCertificate } from './access/certificate.js';
import { Directory } from './access/directory.js';
import { Gate, type GateOptions } from './access/gate.js';
import { Admin, isWildcard, type Jobs } from './admin.js';
import { federationCalls } from './calls.js';
import { grpcServer } from './grpc.js';
import { listen } from './listener.js';
import { Reception } from './reception.js';
import { openServerStore } from './storage/server-sqlite.js';
import type { ServerStore, Term } from './storage/storage.js';
import { parseOrigin, webHandler } from './web/routes.js';

export interface StationOptions extends Pick<GateOptions, 'callRate'> {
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
  readonly term?: Term;
}

/** A server's standing parts: its port, and all that says who may call it. */
export interface Station {
  readonly address: string;
  readonly trust: string;
  /** Whether a bare address will do to join. */
  readonly open: boolean;
  readonly reception: Reception;
  close(): Promise<void>;
}

/** What a server keeps of its own, beside any run. */
export interface Records {
  readonly store: ServerStore;
  readonly audit: AuditLog;
}

export interface Deployment {
  /** Its owner must hold the lock on it. */
  readonly folder: string;
  readonly moreJobs: boolean;
  jobs(records: Records, reception: Reception): Jobs | Promise<Jobs>;
}

/** What lets a simulation's workers in from other machines: its address, a file for its certificate, and their one key. */
export interface Doorway {
  readonly listen: string;
  readonly certificatePath: string;
  key(): Promise<string>;
}

/** For a simulation: with no invitations and no admin, and by default on loopback in plain text. */
export async function openLocalStation(doorway?: Doorway): Promise<Station> {
  const reception = new Reception(false, {});
  const gate = new Gate({ open: true, onlyKey: await doorway?.key() });
  const certificate = doorway && (await ownCertificate(doorway.certificatePath));
  const listener = await listen(
    { grpc: grpcServer(gate, federationCalls(gate, reception)) },
    parseAddress(doorway?.listen ?? '127.0.0.1:0'),
    certificate,
  );
  return {
    address: showAddress(listener.address),
    trust: certificate?.fingerprint ?? 'plain',
    open: true,
    reception,
    close: async () => listener.close(),
  };
}

export async function openStation({ folder, moreJobs, jobs }: Deployment, options: StationOptions): Promise<Station> {
  const { tls, plaintext, inviteOnly, callRate, term } = options;
  const wanted = parseAddress(options.listen ?? DEFAULT_ADDRESS);
  const origins = (options.allowOrigins ?? []).map(parseOrigin);
  if (tls && plaintext) throw inputError('--plaintext turns TLS off, so it cannot go with a certificate.');
  const home = join(folder, 'access');
  const adminPath = join(folder, ADMIN_FILE);
  await mkdir(home, { recursive: true, mode: 0o700 });
  const certificate = plaintext
    ? undefined
    : await (tls ? readCertificate(tls) : ownCertificate(join(home, 'tls.pem'), term));
  const adminToken = term
    ? await term.secret('admin token', async () => secretHex(32))
    : ((await readAdminFile(adminPath))?.token ?? secretHex(32));

  return CleanUps.onFailure(async (cleanUps) => {
    const store = term?.server ?? openServerStore(join(home, 'server.sqlite'));
    const audit = new AuditLog(join(home, 'audit.jsonl'));
    cleanUps.add(() => store.close());
    const directory = new Directory(store, audit, {
      invitations: await store.invitations(),
      sites: await store.sites(),
    });
    // A proxy on this machine would make every stranger look local.
    const open = isLoopback(wanted.host) && !inviteOnly && !plaintext;
    const gate = new Gate({ access: { directory, audit, adminToken }, open, callRate });
    const reception = new Reception(moreJobs, { directory, audit });
    const trust = certificate?.fingerprint ?? 'plain';
    const endpoint = () => ({ address: listener.address, trust, selfSigned: !tls && !plaintext });
    const admin: Admin = new Admin(directory, reception, await jobs({ store, audit }, reception), endpoint);
    const calls = federationCalls(gate, reception);
    const web = webHandler({ gate, calls, origins, jobs: admin.jobs, reception });
    const listener = await listen({ grpc: grpcServer(gate, calls, admin), web }, wanted, certificate);
    cleanUps.add(() => {
      reception.serve(undefined);
      listener.close();
    });

    const { address } = listener;
    await writeAdminFile(adminPath, {
      address: isWildcard(address) ? { ...address, host: '127.0.0.1' } : address,
      trust,
      token: adminToken,
    });
    audit.record('started', { address: showAddress(address), trust, open });
    return { address: showAddress(address), trust, open, reception, close: () => cleanUps.run() };
  });
}
