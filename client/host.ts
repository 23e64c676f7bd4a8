import { dataSchema } from '../datasets/schema.js';
import { type Instance, instantiate } from '../methods/instance.js';
import type { Job } from '../methods/job.js';
import type { ChatModel } from '../models/chat.js';
import type { OpenEncoder } from '../models/text/encoder.js';
import type { End, GetJobResponse, Welcome } from '../protos/messages.js';
import type { Assets, Transfer } from '../shared/assets.js';
import { CoveyError, inputError, messageOf } from '../shared/errors.js';
import { printable } from '../shared/printable.js';
import { onAbort, pause } from '../shared/turns.js';
import { PROTOCOL_VERSION } from '../shared/wire.js';
import { Desk, type DeskOptions, type Link, type TaskEvent } from './desk.js';
import { checkFit, type Known, type OfferOptions, takeUp } from './offer.js';
import type { Participant } from './participant.js';
import { Declined } from './policy.js';
import { backOff } from './redial.js';
import { Disconnected, type Transport, Unanswered, Untrusted, within } from './transport.js';

export type ClientEvent =
  | TaskEvent
  | Transfer
  | { event: 'connected'; job: Job }
  /** Connected to a server that has no job for this client yet. */
  | { event: 'idle' }
  | { event: 'disconnected'; reason: string };

export type Offer = Pick<GetJobResponse, 'offerId' | 'moreJobs'>;

export interface HostOptions extends Omit<DeskOptions, 'onEvent'>, OfferOptions {
  /** `failed` says that the last connection was lost, or could not be made. */
  dial(failed: boolean): Transport;
  /** Is called first on each connection. */
  signIn?(transport: Transport): Promise<void>;
  /** An offer that this client is done with. It waits for another. */
  readonly after?: string;
  /** Needed for a job that starts from a checkpoint. */
  readonly assets?: Assets;
  /** Needed for a model that reads text through an ONNX encoder. */
  readonly openEncoder?: OpenEncoder;
  /** The site's own language model, which a model such as Pre-Route's may consult. */
  readonly chat?: ChatModel;
  /** Whether to fetch the shared model at the end. */
  readonly wantsModel?: boolean;
  readonly signal?: AbortSignal;
  onOffer?(offer: Offer): void;
  onEvent?(event: ClientEvent): void;
}

export interface HostResult {
  readonly runId: string;
  readonly instance: Instance;
  readonly participants: ReadonlyMap<string, Participant>;
  /** The shared model's file. */
  readonly model?: Uint8Array;
}

const FIRST_CONTACT_MS = 20_000;
const HEARTBEATS_OF_PATIENCE = 4;

/**
 * Serves one run for one or more clients, over one connection, until the run ends. Every kind of lost connection has
 * the same remedy: join again, and be told all that still holds.
 */
export async function hostClients(options: HostOptions): Promise<HostResult> {
  const { signal, onEvent } = options;
  const desk = new Desk(options);
  let known: Known | undefined;
  let failures = 0;
  let everReached = options.after !== undefined;
  const reached = (event: ClientEvent) => {
    [failures, everReached] = [0, true];
    onEvent?.(event);
  };
  try {
    for (let failed = false; ; failed = true) {
      const transport = options.dial(failed);
      const stopListening = onAbort(signal, () => transport.close('the client was stopped'));
      let offer: GetJobResponse | undefined;
      let loss: Disconnected;
      try {
        offer = await awaitOffer(transport, options, () => reached({ event: 'idle' }));
        options.onOffer?.(offer);
        if (known?.runId !== offer.runId || known.jobJson !== offer.jobJson)
          known = await takeUp(offer, options, {
            ...options,
            chunks: (digest, offset) => desk.transfers.chunks(transport, digest, offset),
          });
        const { job } = known.checked;
        return await attend(transport, desk, known, options, () => reached({ event: 'connected', job }));
      } catch (error) {
        signal?.throwIfAborted();
        // A stranger at the address of a server that this client knows, such as a captive portal, may well go away.
        if (error instanceof Untrusted && !everReached)
          throw inputError(`${error.message} Check the invitation, or ask for a new one.`);
        if (offer && error instanceof CoveyError && error.code === 'input') await decline(transport, offer, error);
        if (!(error instanceof Disconnected)) throw error;
        loss = error;
        if (failures++ === 0) onEvent?.({ event: 'disconnected', reason: error.message });
      } finally {
        stopListening();
        transport.close('the connection was given up');
      }
      await backOff(failures, loss, signal);
    }
  } finally {
    await desk.clear();
  }
}

async function awaitOffer(
  transport: Transport,
  { signIn, after }: HostOptions,
  onIdle: () => void,
): Promise<GetJobResponse> {
  if (signIn) await within(transport, FIRST_CONTACT_MS, signIn(transport));
  for (let first = true; ; first = false) {
    // The first call does not wait, so that the client can say at once how things stand.
    const offer = await within(
      transport,
      FIRST_CONTACT_MS,
      transport.getJob({ protocolVersion: PROTOCOL_VERSION, after, wait: !first }),
    );
    if (offer.runId) return offer;
    if (first) onIdle();
  }
}

/** Any other reason might quote data, and stays here. If the server cannot be told, it finds out by the deadline. */
async function decline(transport: Transport, { runId }: GetJobResponse, error: CoveyError): Promise<void> {
  const reason =
    error instanceof Declined
      ? `its policy does not allow it: ${error.reason}`
      : 'it cannot run it, and its own output says why';
  await within(transport, FIRST_CONTACT_MS, transport.decline({ runId, reason })).catch(() => {});
}

/** Follows one Join stream to the end of the run, or throws when the connection is lost. */
async function attend(
  transport: Transport,
  desk: Desk,
  known: Known,
  options: HostOptions,
  onWelcome: () => void,
): Promise<HostResult> {
  const { runId, checked, participants, description } = known;
  const secretly = checked.job.privacy.secureAggregation && description;
  const over = new AbortController();
  const link: Link = {
    transport,
    lost: () => over.signal.aborted,
    drop(error) {
      over.abort(error);
      transport.close(messageOf(error));
    },
  };
  const unwelcomed = setTimeout(() => link.drop(new Unanswered('the server did not answer')), FIRST_CONTACT_MS);
  let { instance } = known;
  let charged: Promise<void> | undefined;
  try {
    for await (const event of transport.join({
      protocolVersion: PROTOCOL_VERSION,
      runId,
      methodVersion: checked.definition.version,
      clientIds: [...participants.keys()],
      groups: Object.fromEntries([...participants.values()].flatMap(({ id, group }) => (group ? [[id, group]] : []))),
      descriptionJson: description
        ? JSON.stringify({ ...description, ...(secretly && { statistics: undefined }) })
        : '',
    })) {
      // An event that this version does not know is passed over.
      const { welcome, assignment, withdrawal, settlement, end } = event;
      if (welcome) {
        clearTimeout(unwelcomed);
        keepAlive(transport, welcome, over.signal).catch(link.drop);
        onWelcome();
      }
      if (event.dataSchema)
        instance ??= await checkFit(
          instantiate(checked, dataSchema.parse(JSON.parse(event.dataSchema.json))),
          known,
          options.policy,
        );
      const participant = assignment && participants.get(assignment.clientId);
      if (participant && instance) {
        charged ??= options.policy?.charge(instance, runId);
        await charged;
        desk.assign(link, participant, assignment, participant.perform.bind(participant, instance, assignment));
      } else if (participant && secretly)
        desk.assign(link, participant, assignment, (request) =>
          participant.describe(checked.job, secretly, assignment, request),
        );
      if (withdrawal) desk.cancel(({ id }) => id === withdrawal.assignmentId);
      if (settlement) desk.settle(link, instance, participants, settlement);
      if (end)
        return {
          model: await conclude(transport, desk, end, options),
          instance: instance as Instance,
          participants,
          runId,
        };
    }
    throw new Disconnected('the server ended the session');
  } catch (error) {
    throw link.lost() && error instanceof Disconnected ? over.signal.reason : error;
  } finally {
    clearTimeout(unwelcomed);
    over.abort();
  }
}

async function keepAlive(transport: Transport, { sessionId, heartbeatMs }: Welcome, over: AbortSignal): Promise<void> {
  for (await pause(heartbeatMs, over); !over.aborted; await pause(heartbeatMs, over)) {
    await within(transport, HEARTBEATS_OF_PATIENCE * heartbeatMs, transport.heartbeat({ sessionId }));
  }
}

async function conclude(transport: Transport, desk: Desk, { failure, model }: End, { wantsModel }: HostOptions) {
  if (failure) throw new CoveyError('failed', `The run failed on the server. ${printable(failure)}`);
  await desk.clear();
  // The server leaves once it has told everyone, so there may be nothing to come back to.
  return wantsModel && model ? desk.transfers.fetch(transport, model).catch(() => undefined) : undefined;
}
