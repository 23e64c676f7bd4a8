import { join } from 'node:path';
import { loadKey } from '../client/home.js';
import { grpcTransport } from '../client/node/grpc-transport.js';
import { folderHome } from '../client/node/state-folder.js';
import { takeUp } from '../client/offer.js';
import { backOff, rotation } from '../client/redial.js';
import { signIn } from '../client/sign-in.js';
import { Transfers } from '../client/transfers.js';
import { Disconnected, Untrusted, within } from '../client/transport.js';
import { dataSchema } from '../datasets/schema.js';
import type { Plugin } from '../methods/contract.js';
import { type Instance, instantiate } from '../methods/instance.js';
import { openEncoder } from '../models/text/node/open.js';
import type { GetJobResponse } from '../protos/messages.js';
import type { Jobs } from '../server/admin.js';
import type { Hosting } from '../server/reception.js';
import { Spool } from '../server/rounds/spool.js';
import { type Standing, stand } from '../server/standing.js';
import { openStation, type Station, type StationOptions } from '../server/station.js';
import { holdsRun } from '../server/storage/run-folder.js';
import { sha256 } from '../shared/digest.js';
import { inputError, messageOf } from '../shared/errors.js';
import type { Invitation } from '../shared/invitation.js';
import { AssetFolder } from '../shared/node/asset-folder.js';
import { onAbort } from '../shared/turns.js';
import { PROTOCOL_VERSION } from '../shared/wire.js';
import { relayHandlers } from './handlers.js';
import { Post, type PostOptions } from './post.js';
import { type RelayTransport, Uplink } from './uplink.js';

export type RelayEvent =
  | Parameters<PostOptions['emit']>[0]
  | { event: 'connected' | 'idle' }
  | { event: 'disconnected'; reason: string }
  /** It cannot build the job's method, and so adds nothing up. */
  | { event: 'forwarding'; reason: string };

export interface RelayOptions extends Omit<StationOptions, 'log' | 'term'> {
  /** The server's, made for a relay. */
  readonly invitation: Invitation;
  /** For its key, its own sites' records and its cache. */
  readonly out: string;
  /** The longest that a reply waits here for others to be added to it. */
  readonly holdSeconds?: number;
  readonly plugins?: readonly Plugin[];
  readonly maxSpoolBytes?: number;
  onEvent?(event: RelayEvent): void;
}

const HOLD_SECONDS = 5;
const FIRST_CONTACT_MS = 20_000;

const noJobs = async () => Promise.reject(inputError('This is a relay. Jobs belong to its server.'));
const jobs: Jobs = { submit: noJobs, cancel: noJobs, list: async () => ({ jobs: [] }) };

/** A relay builds the method as a client does, and so checks a reply just as the server would. */
async function methodOf(
  offer: GetJobResponse,
  transport: RelayTransport,
  { plugins, onEvent }: RelayOptions,
): Promise<PostOptions['instanceFor']> {
  const without = (error: unknown): Instance | undefined => {
    if (error instanceof Disconnected) throw error;
    onEvent?.({ event: 'forwarding', reason: messageOf(error) });
    return undefined;
  };
  const source = {
    assets: new AssetFolder(),
    openEncoder,
    chunks: (digest: string, offset: number) => new Transfers().chunks(transport, digest, offset),
  };
  const known = await takeUp(offer, { plugins, prepare: async () => ({ participants: [] }) }, source).catch(
    (error) => void without(error),
  );
  return (json) => {
    try {
      return known && (known.instance ?? instantiate(known.checked, dataSchema.parse(JSON.parse(json))));
    } catch (error) {
      return without(error);
    }
  };
}

/** Serves one link. It returns only if the server has no more to do, and otherwise throws when the link ends. */
async function serveLink(
  transport: RelayTransport,
  { reception }: Station,
  options: RelayOptions,
  reached: () => void,
): Promise<void> {
  const { out, holdSeconds = HOLD_SECONDS, maxSpoolBytes, onEvent = () => {} } = options;
  const ask = (wait: boolean) =>
    within(transport, FIRST_CONTACT_MS, transport.getJob({ protocolVersion: PROTOCOL_VERSION, wait }));
  let offer = await ask(false);
  reached();
  if (!offer.runId) onEvent({ event: 'idle' });
  while (!offer.runId) offer = await ask(true);

  const uplink = new Uplink(transport);
  const instanceFor = await methodOf(offer, transport, options);
  const spool = new Spool(join(out, 'spool'), maxSpoolBytes);
  const post = new Post({
    uplink,
    spool,
    instanceFor,
    assets: offer.assets,
    holdMs: 1000 * holdSeconds,
    emit: onEvent,
  });
  let ticker: ReturnType<typeof setInterval> | undefined;
  const begin = (heartbeatMs: number) => {
    ticker = setInterval(() => post.roster.tick(), heartbeatMs);
    const handlersFor: Hosting['handlersFor'] = (...caller) => relayHandlers(post, offer, ...caller);
    reception.host(
      { roster: post.roster, handlersFor, shutOut: (site) => post.bar(site), dismiss: () => post.dismiss() },
      offer.offerId,
    );
    onEvent({ event: 'connected' });
  };
  try {
    await uplink.follow(offer.runId, begin, (event) => post.receive(event));
  } catch (error) {
    if (!post.sawEnd || offer.moreJobs || !(error instanceof Disconnected)) throw error;
  } finally {
    clearInterval(ticker);
    reception.serve(undefined);
    spool.remove();
  }
}

async function work(station: Station, options: RelayOptions, signal: AbortSignal): Promise<void> {
  const { invitation, out, onEvent } = options;
  const key = await loadKey(folderHome(out));
  const endpointAfter = rotation(invitation);
  const name = `relay-${(await sha256(`name ${key}`)).slice(0, 8)}`;
  const localKey = await sha256(`local ${key}`);
  let failures = 0;
  let everReached = false;
  const reached = () => {
    [failures, everReached] = [0, true];
  };
  while (!signal.aborted) {
    const transport = grpcTransport(endpointAfter(failures > 0), invitation.token ? undefined : localKey);
    const stopListening = onAbort(signal, () => transport.close('the relay was stopped'));
    let loss: Disconnected;
    try {
      if (invitation.token) await within(transport, FIRST_CONTACT_MS, signIn(transport, invitation, key, name));
      return await serveLink(transport, station, options, reached);
    } catch (error) {
      if (error instanceof Untrusted && !everReached)
        throw inputError(`${error.message} Check the invitation, or ask for a new one.`);
      if (!(error instanceof Disconnected)) throw error;
      loss = error;
      if (failures++ === 0 && !signal.aborted) onEvent?.({ event: 'disconnected', reason: error.message });
    } finally {
      stopListening();
      transport.close('the connection was given up');
    }
    await backOff(failures, loss, signal);
  }
}

/** A client to the server, and a server to clients. It keeps nothing of a run, so it may be killed at any time. */
export async function startRelay(options: RelayOptions): Promise<Standing> {
  const { out } = options;
  if (holdsRun(out)) throw inputError(`${out} is the folder of a run. Choose another --out.`);
  const open = () => openStation({ folder: out, moreJobs: true, jobs: () => jobs }, options);
  return stand(out, open, (station, closing) => work(station, options, closing));
}
