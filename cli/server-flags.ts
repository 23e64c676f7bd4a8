import { inputError } from '../shared/errors.js';
import { type JobFlags, spoolBytes } from './flags.js';

export interface ServerFlags extends JobFlags {
  out: string;
  listen: string;
  tlsCert?: string;
  tlsKey?: string;
  plaintext?: boolean;
  inviteOnly?: boolean;
  allowOrigin?: string[];
  log?: string;
  database?: string;
  blobs?: string;
  keepBlobs?: number;
  lease?: number;
}

export function frontendOptions(flags: ServerFlags) {
  const { out, listen, backend, threads, memory, plaintext, inviteOnly, tlsCert: cert, tlsKey: key } = flags;
  if (!cert !== !key) throw inputError('--tls-cert and --tls-key go together.');
  return {
    out,
    listen,
    backend,
    threads,
    memory,
    plaintext,
    inviteOnly,
    allowOrigins: flags.allowOrigin,
    log: flags.log,
    tls: cert && key ? { cert, key } : undefined,
    maxSpoolBytes: spoolBytes(flags),
  };
}
