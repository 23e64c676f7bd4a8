import { join } from 'node:path';
import { createGrpcTransport } from '../client/node/grpc-transport.js';
import { folderStorage } from '../client/node/state-folder.js';
import { prepareJob } from '../client/runtime/job-setup.js';
import { loadOrCreateKey } from '../client/state/storage.js';
import { backoff, createEndpointRotation } from '../client/transport/backoff.js';
import { signIn } from '../client/transport/sign-in.js';
import { PayloadTransfers } from '../client/transport/transfers.js';
import {
  CONNECT_TIMEOUT_MS,
  DisconnectedError,
  throwIfMisconfigured,
  withTimeout,
} from '../client/transport/transport.js';
import { dataSchema } from '../datasets/schema.js';
import type { Plugin } from '../federation/contract.js';
import type { Invitation } from '../federation/invitation.js';
import { PROTOCOL_VERSION } from '../federation/wire.js';
import { instantiateMethod, type MethodInstance } from '../jobs/instance.js';
import { externalSchema } from '../models/external/model.js';
import { openEncoder } from '../models/text/node/open.js';
import type { GetJobResponse } from '../protos/messages.js';
import { openAccessRecords } from '../server/access/open-access-stores.js';
import { callEvery, systemClock } from '../server/clock.js';
import { type Daemon, startDaemon } from '../server/daemon.js';
import { type FrontendOptions, openFrontend } from '../server/frontend.js';
import { PayloadSpool } from '../server/rounds/payload-spool.js';
import type { JobAdmin } from '../server/rpc/admin-handlers.js';
import { RunRouter, type RunService } from '../server/rpc/run-router.js';
import { isRunFolder, lockFolder } from '../server/storage/run-folder.js';
import { onAbort } from '../shared/async/abort.js';
import { DisposerStack } from '../shared/async/disposer-stack.js';
import { sha256 } from '../shared/digest.js';
import { getErrorMessage, inputError } from '../shared/errors.js';
import { AssetFolder } from '../shared/node/asset-folder.js';
import { createRelayHandlers } from './handlers.js';
import { RelayRunState, type RelayRunStateOptions } from './run-state.js';
import { type RelayTransport, Uplink } from './uplink.js';

export type RelayEvent =
  | Parameters<RelayRunStateOptions['emit']>[0]
  | { event: 'connected' | 'idle' }
  | { event: 'disconnected'; reason: string }
  /** It cannot build the job's method, and so adds nothing up. */
  | { event: 'forwarding'; reason: string };

export interface RelayOptions extends Omit<FrontendOptions, 'log' | 'term'> {
  /** The server's invitation, which must have been made for a relay. */
  readonly invitation: Invitation;
  /** The folder for its key, its own sites' records and its cache. */
  readonly out: string;
  /** The longest that a reply waits here for others to be added to it. */
  readonly holdSeconds?: number;
  readonly plugins?: readonly Plugin[];
  readonly maxSpoolBytes?: number;
  onEvent?(event: RelayEvent): void;
}

const HOLD_SECONDS = 5;

const rejectJobCall = async () => Promise.reject(inputError('This is a relay. Jobs belong to its server.'));
const noJobs: JobAdmin = { submit: rejectJobCall, cancel: rejectJobCall, list: async () => ({ jobs: [] }) };

/** A relay builds the method as a client does, and so checks a reply just as the server would. */
async function prepareMethodFactory(
  offer: GetJobResponse,
  transport: RelayTransport,
  { plugins, onEvent }: RelayOptions,
): Promise<RelayRunStateOptions['createInstance']> {
  const fallBackToForwarding = (error: unknown): MethodInstance | undefined => {
    if (error instanceof DisconnectedError) throw error;
    onEvent?.({ event: 'forwarding', reason: getErrorMessage(error) });
    return undefined;
  };
  const source = {
    assets: new AssetFolder(),
    openEncoder,
    chunks: (digest: string, offset: number) => new PayloadTransfers().chunks(transport, digest, offset),
  };
  const preparedJob = await prepareJob(offer, { plugins, prepare: async () => ({ participants: [] }) }, source).catch(
    (error) => void fallBackToForwarding(error),
  );
  return (json) => {
    try {
      return (
        preparedJob &&
        (preparedJob.instance ??
          instantiateMethod(
            preparedJob.resolved,
            dataSchema.or(externalSchema).parse(JSON.parse(json)),
            preparedJob.assets,
          ))
      );
    } catch (error) {
      return fallBackToForwarding(error);
    }
  };
}

/** Serves one link. It returns only if the server has no more to do, and otherwise throws when the link ends. */
async function serveLink(
  transport: RelayTransport,
  router: RunRouter,
  options: RelayOptions,
  onReached: () => void,
): Promise<void> {
  const { out, holdSeconds = HOLD_SECONDS, maxSpoolBytes, onEvent = () => {} } = options;
  const requestJob = (wait: boolean) =>
    withTimeout(
      transport,
      CONNECT_TIMEOUT_MS,
      transport.getJob({ protocolVersion: PROTOCOL_VERSION, wait, hasRevisedDefaults: true }),
    );
  let offer = await requestJob(false);
  onReached();
  if (!offer.runId) onEvent({ event: 'idle' });
  while (!offer.runId) offer = await requestJob(true);

  const uplink = new Uplink(transport);
  const createInstance = await prepareMethodFactory(offer, transport, options);
  const spool = new PayloadSpool(join(out, 'spool'), maxSpoolBytes);
  const relaySession = new RelayRunState({
    uplink,
    spool,
    createInstance,
    assets: offer.assets,
    holdMs: 1000 * holdSeconds,
    emit: onEvent,
  });
  const service: RunService = {
    roster: relaySession.roster,
    createHandlers: (caller, access) => createRelayHandlers(relaySession, offer, caller, access),
    evict: (site) => relaySession.evict(site),
    closeSessions: () => relaySession.closeSessions(),
  };
  let stopExpiring = () => {};
  const onLinkOpen = (heartbeatMs: number) => {
    stopExpiring = callEvery(systemClock, heartbeatMs, () => relaySession.roster.expireSilentSessions());
    router.setService(service, offer.offerId);
    onEvent({ event: 'connected' });
  };
  try {
    await uplink.follow(offer.runId, onLinkOpen, (event) => relaySession.receive(event));
  } catch (error) {
    const hasServerFinished = relaySession.sawEnd && !offer.moreJobs && error instanceof DisconnectedError;
    if (!hasServerFinished) throw error;
  } finally {
    stopExpiring();
    router.setRun(undefined);
    spool.remove();
  }
}

async function runRelayLoop(router: RunRouter, options: RelayOptions, signal: AbortSignal): Promise<void> {
  const { invitation, out, onEvent } = options;
  const key = await loadOrCreateKey(folderStorage(out));
  const endpointAfter = createEndpointRotation(invitation);
  const name = `relay-${(await sha256(`name ${key}`)).slice(0, 8)}`;
  const localKey = await sha256(`local ${key}`);
  let failures = 0;
  let everReached = false;
  const onReached = () => {
    failures = 0;
    everReached = true;
  };
  while (!signal.aborted) {
    const transport = createGrpcTransport(endpointAfter(failures > 0), invitation.token ? undefined : localKey);
    const stopListening = onAbort(signal, () => transport.close('the relay was stopped'));
    let disconnection: DisconnectedError;
    try {
      if (invitation.token) await withTimeout(transport, CONNECT_TIMEOUT_MS, signIn(transport, invitation, key, name));
      return await serveLink(transport, router, options, onReached);
    } catch (error) {
      if (!everReached) throwIfMisconfigured(error);
      if (!(error instanceof DisconnectedError)) throw error;
      disconnection = error;
      if (failures++ === 0 && !signal.aborted) onEvent?.({ event: 'disconnected', reason: error.message });
    } finally {
      stopListening();
      transport.close('the connection was given up');
    }
    await backoff(failures, disconnection, signal);
  }
}

/** A client to the server, and a server to clients. It keeps nothing of a run, so it may be killed at any time. */
export async function startRelay(options: RelayOptions): Promise<Daemon> {
  const { out } = options;
  if (isRunFolder(out)) throw inputError(`${out} is the folder of a run. Choose another --out.`);
  return DisposerStack.disposeOnError(async (disposers) => {
    disposers.add(lockFolder(out));
    const access = await openAccessRecords(out, undefined, disposers);
    const router = new RunRouter({ moreJobs: true, access });
    const frontend = await openFrontend({ folder: out, access, router, jobs: noJobs }, options, disposers);
    return startDaemon(frontend, disposers, (closeSignal) => runRelayLoop(router, options, closeSignal));
  });
}
