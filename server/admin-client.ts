import { existsSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import * as grpc from '@grpc/grpc-js';
import type { AdminServiceDefinition } from '../protos/generated/covey/v1/AdminService.js';
import { adminService, channelOptions } from '../protos/load.js';
import { isLoopback, showAddress } from '../shared/address.js';
import { CoveyError, inputError } from '../shared/errors.js';
import { openChannel } from '../shared/node/tls.js';
import { ADMIN_FILE, readAdminFile, watchTokenOf } from './access/admin-file.js';

const DEADLINE_MS = 30_000;

export class Unreachable extends CoveyError {}

/**
 * `server` is a server's folder or its admin file. With none, it is the one server whose folder is the working
 * directory or in it.
 */
function findAdminFile(server?: string): string {
  if (server !== undefined) return existsSync(server) && statSync(server).isFile() ? server : join(server, ADMIN_FILE);
  const found = ['.', ...readdirSync('.')].filter((folder) => existsSync(join(folder, ADMIN_FILE)));
  if (found.length === 1) return join(found[0], ADMIN_FILE);
  const seen = found.length
    ? `There are several servers' folders here: ${found.join(', ')}.`
    : "There is no server's folder here.";
  throw inputError(`${seen} Name one with --server: the --out of "covey server".`);
}

async function credentialOf(server: string | undefined) {
  const path = findAdminFile(server);
  const credential = await readAdminFile(path);
  if (!credential) throw inputError(`There is no ${path}. Give the folder that "covey server" has as --out.`);
  return { path, ...credential };
}

/** The token is in the link's fragment, which a browser does not send. */
export async function dashboardOf(
  server: string | undefined,
): Promise<{ url: string; metricsUrl: string; token: string }> {
  const { address, trust, token: adminToken } = await credentialOf(server);
  const origin = `${trust === 'plain' || isLoopback(address.host) ? 'http' : 'https'}://${showAddress(address)}`;
  const token = watchTokenOf(adminToken);
  return { url: `${origin}/dashboard#${token}`, metricsUrl: `${origin}/metrics`, token };
}

type Call<Name extends keyof AdminServiceDefinition> = AdminServiceDefinition[Name];
type RequestOf<Name extends keyof AdminServiceDefinition> = Parameters<Call<Name>['requestSerialize']>[0];
type ResponseOf<Name extends keyof AdminServiceDefinition> = ReturnType<Call<Name>['responseDeserialize']>;

/** Makes one admin call on a running server. */
export async function callAdmin<Name extends Extract<keyof AdminServiceDefinition, string>>(
  server: string | undefined,
  name: Name,
  request: RequestOf<Name>,
): Promise<ResponseOf<Name>> {
  const { path, ...credential } = await credentialOf(server);
  let distrust: string | undefined;
  const channel = openChannel(credential, channelOptions, (why) => {
    distrust = why;
  });
  const metadata = new grpc.Metadata();
  metadata.set('authorization', `Bearer ${credential.token}`);
  const explain = ({ code, details }: grpc.ServiceError) => {
    if (distrust) return inputError(distrust);
    if (code === grpc.status.UNAVAILABLE || code === grpc.status.DEADLINE_EXCEEDED)
      return new Unreachable(
        'failed',
        `The server of ${path} does not answer at ${showAddress(credential.address)}. Is it running?`,
      );
    return new CoveyError(code === grpc.status.INTERNAL ? 'failed' : 'input', details);
  };
  const {
    path: method,
    requestSerialize,
    responseDeserialize,
  } = adminService[name] as grpc.MethodDefinition<unknown, unknown>;
  return new Promise<ResponseOf<Name>>((resolve, reject) => {
    const options = { deadline: Date.now() + DEADLINE_MS };
    channel.makeUnaryRequest(
      method,
      requestSerialize,
      responseDeserialize,
      request,
      metadata,
      options,
      (error, response) => (error ? reject(explain(error)) : resolve(response as ResponseOf<Name>)),
    );
  }).finally(() => channel.close());
}
