import { existsSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import * as grpc from '@grpc/grpc-js';
import { findServerProxy, ServerChannel } from '../../federation/node/channel.js';
import { UntrustedCertificateError } from '../../federation/node/tls.js';
import type { AdminServiceDefinition } from '../../protos/generated/covey/v1/AdminService.js';
import { adminService, channelOptions } from '../../protos/load.js';
import { formatAddress, isLoopback } from '../../shared/address.js';
import { CoveyError, inputError } from '../../shared/errors.js';
import { describeProxy } from '../../shared/node/proxy.js';
import { ADMIN_FILE, deriveMonitoringToken, readAdminFile } from './admin-file.js';

const DEADLINE_MS = 30_000;

export class ServerUnreachableError extends CoveyError {}

/**
 * `server` is a server's folder or its admin file. With none, it is the one server whose folder is the working
 * directory or in it.
 */
function findAdminFile(server?: string): string {
  if (server !== undefined) return existsSync(server) && statSync(server).isFile() ? server : join(server, ADMIN_FILE);
  const found = ['.', ...readdirSync('.')].filter((folder) => existsSync(join(folder, ADMIN_FILE)));
  if (found.length === 1) return join(found[0], ADMIN_FILE);
  const problem = found.length
    ? `There are several servers' folders here: ${found.join(', ')}.`
    : "There is no server's folder here.";
  throw inputError(`${problem} Name one with --server: the --out of "covey server".`);
}

async function loadAdminCredential(server: string | undefined) {
  const path = findAdminFile(server);
  const credential = await readAdminFile(path);
  if (!credential) throw inputError(`There is no ${path}. Give the folder that "covey server" has as --out.`);
  return { path, ...credential };
}

/** The token is in the link's fragment, which a browser does not send. */
export async function getDashboardLinks(
  server: string | undefined,
): Promise<{ url: string; metricsUrl: string; token: string }> {
  const { address, trust, token: adminToken } = await loadAdminCredential(server);
  const origin = `${trust === 'plain' || isLoopback(address.host) ? 'http' : 'https'}://${formatAddress(address)}`;
  const token = deriveMonitoringToken(adminToken);
  return { url: `${origin}/dashboard#${token}`, metricsUrl: `${origin}/metrics`, token };
}

type AdminMethod<Name extends keyof AdminServiceDefinition> = AdminServiceDefinition[Name];
type AdminRequest<Name extends keyof AdminServiceDefinition> = Parameters<AdminMethod<Name>['requestSerialize']>[0];
type AdminResponse<Name extends keyof AdminServiceDefinition> = ReturnType<AdminMethod<Name>['responseDeserialize']>;

/** Makes one admin call on a running server. */
export async function callAdmin<Name extends Extract<keyof AdminServiceDefinition, string>>(
  server: string | undefined,
  name: Name,
  request: AdminRequest<Name>,
): Promise<AdminResponse<Name>> {
  const { path, ...credential } = await loadAdminCredential(server);
  const proxy = findServerProxy(credential);
  const channel = new ServerChannel(credential, channelOptions, proxy);
  const address = formatAddress(credential.address) + (proxy ? `, through ${describeProxy(proxy)}` : '');
  const metadata = new grpc.Metadata();
  metadata.set('authorization', `Bearer ${credential.token}`);
  const toCoveyError = ({ code, details }: grpc.ServiceError) => {
    const { failure } = channel;
    if (failure instanceof UntrustedCertificateError) return inputError(failure.message);
    if (failure) {
      const message = `Cannot reach the server of ${path}: ${failure.message}.`;
      return failure.needsCredentials ? inputError(message) : new ServerUnreachableError('failed', message);
    }
    if (code === grpc.status.UNAVAILABLE || code === grpc.status.DEADLINE_EXCEEDED)
      return new ServerUnreachableError(
        'failed',
        `The server of ${path} does not answer at ${address}. Is it running?`,
      );
    return new CoveyError(code === grpc.status.INTERNAL ? 'failed' : 'input', details);
  };
  const {
    path: method,
    requestSerialize,
    responseDeserialize,
  } = adminService[name] as grpc.MethodDefinition<unknown, unknown>;
  return new Promise<AdminResponse<Name>>((resolve, reject) => {
    const options = { deadline: Date.now() + DEADLINE_MS };
    channel.client.makeUnaryRequest(
      method,
      requestSerialize,
      responseDeserialize,
      request,
      metadata,
      options,
      (error, response) => (error ? reject(toCoveyError(error)) : resolve(response as AdminResponse<Name>)),
    );
  }).finally(() => channel.client.close());
}
