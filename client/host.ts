import { type Description, dataSchema } from '../datasets/schema.js';
import type { Plugin } from '../methods/contract.js';
import { type Instance, instantiate } from '../methods/instance.js';
import { type Job, trainsLanguage } from '../methods/job.js';
import { type CheckedJob, checkJob } from '../methods/registry.js';
import type { End, Welcome } from '../protos/messages.js';
import type { Assets, Transfer } from '../shared/assets.js';
import { CoveyError, inputError, messageOf } from '../shared/errors.js';
import { onAbort, pause } from '../shared/turns.js';
import { PROTOCOL_VERSION, RUN_ID } from '../shared/wire.js';
import { type AssetSource, fetchCheckpoints, fetchPool } from './assets.js';
import { Desk, type DeskOptions, type Link, type TaskEvent } from './desk.js';
import type { Participant } from './participant.js';
import { Disconnected, type Transport, within } from './transport.js';

export type ClientEvent =
  TaskEvent | Transfer | { event: 'connected'; job: Job } | { event: 'disconnected'; reason: string };

export interface HostOptions extends Omit<DeskOptions, 'onEvent'> {
  dial(): Transport;
  /** Reads the data as the job asks. Called again only if the server's job changes. */
  prepare(job: Job, runId: string): Promise<{ participants: readonly Participant[]; description?: Description }>;
  readonly plugins?: readonly Plugin[];
  /** Needed for a job that starts from a checkpoint. */
  readonly assets?: Assets;
  /** Whether to fetch the shared model at the end. */
  readonly wantsModel?: boolean;
  readonly signal?: AbortSignal;
  onEvent?(event: ClientEvent): void;
}

export interface HostResult {
  readonly instance: Instance;
  readonly participants: ReadonlyMap<string, Participant>;
  /** The shared model's file. */
  readonly model?: Uint8Array;
}

/** What the host knows of the server's run. It survives reconnecting. */
interface Known {
  readonly runId: string;
  readonly jobJson: string;
  readonly checked: CheckedJob;
  /** If it does not wait on the sites' schema. */
  readonly instance?: Instance;
  readonly participants: ReadonlyMap<string, Participant>;
  readonly description?: Description;
}

const FIRST_CONTACT_MS = 20_000;
const RETRY_MS = { first: 50, longest: 2000 };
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
  try {
    for (;;) {
      const transport = options.dial();
      const stopListening = onAbort(signal, () => transport.close('the client was stopped'));
      try {
        known = await learnJob(transport, desk, options, known);
        const { job } = known.checked;
        return await attend(transport, desk, known, options, () => {
          failures = 0;
          onEvent?.({ event: 'connected', job });
        });
      } catch (error) {
        signal?.throwIfAborted();
        if (!(error instanceof Disconnected)) throw error;
        if (failures++ === 0) onEvent?.({ event: 'disconnected', reason: error.message });
      } finally {
        stopListening();
        transport.close('the connection was given up');
      }
      // The jitter keeps a fleet from coming back all at once.
      await pause(Math.min(RETRY_MS.first * 2 ** failures, RETRY_MS.longest) * (0.5 + Math.random() / 2), signal);
    }
  } finally {
    await desk.clear();
  }
}

async function learnJob(transport: Transport, desk: Desk, options: HostOptions, known?: Known): Promise<Known> {
  const { runId, jobJson, manifests, poolJson } = await within(
    transport,
    FIRST_CONTACT_MS,
    transport.getJob({ protocolVersion: PROTOCOL_VERSION }),
  );
  if (known?.runId === runId && known.jobJson === jobJson) return known;
  if (!RUN_ID.test(runId)) throw new CoveyError('failed', 'The server sent a malformed run id.');
  const checked = await checkJob(JSON.parse(jobJson), options.plugins).catch((error) => {
    throw inputError(
      `This client cannot run the server's job. It may need an upgrade or a --plugin. ${messageOf(error)}`,
    );
  });
  const { participants, description } = await options.prepare(checked.job, runId);
  const source: AssetSource = {
    ...options,
    chunks: (digest, offset) => desk.transfers.chunks(transport, digest, offset),
  };
  const groups = participants.map(({ group }) => group);
  const checkpoints = await fetchCheckpoints(checked.job, manifests, groups, source);
  const pool = poolJson ? await fetchPool(poolJson, source) : undefined;
  // Text needs no agreed schema, so a record that does not fit is found before the server counts on this client.
  const instance = trainsLanguage(checked.job) && instantiate(checked, { kind: 'language' }, { checkpoints, pool });
  for (const participant of participants) if (instance) participant.dataFor(instance);
  return {
    runId,
    jobJson,
    checked,
    instance: instance || undefined,
    description,
    participants: new Map(participants.map((each) => [each.id, each])),
  };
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
  const over = new AbortController();
  const link: Link = {
    transport,
    lost: () => over.signal.aborted,
    drop(error) {
      over.abort(error);
      transport.close(messageOf(error));
    },
  };
  const unwelcomed = setTimeout(() => link.drop(new Disconnected('the server did not answer')), FIRST_CONTACT_MS);
  let { instance } = known;
  try {
    for await (const event of transport.join({
      protocolVersion: PROTOCOL_VERSION,
      runId,
      methodVersion: checked.definition.version,
      clientIds: [...participants.keys()],
      groups: Object.fromEntries([...participants.values()].flatMap(({ id, group }) => (group ? [[id, group]] : []))),
      descriptionJson: description ? JSON.stringify(description) : '',
    })) {
      // An event that this version does not know is passed over.
      const { welcome, assignment, withdrawal, settlement, end } = event;
      if (welcome) {
        clearTimeout(unwelcomed);
        keepAlive(transport, welcome, over.signal).catch(link.drop);
        onWelcome();
      }
      if (event.dataSchema) instance ??= instantiate(checked, dataSchema.parse(JSON.parse(event.dataSchema.json)));
      const participant = assignment && participants.get(assignment.clientId);
      if (participant && instance) desk.assign(link, instance, participant, assignment);
      if (withdrawal) desk.cancel(({ id }) => id === withdrawal.assignmentId);
      if (settlement) desk.settle(link, participants, settlement);
      if (end)
        return { model: await conclude(transport, desk, end, options), instance: instance as Instance, participants };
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
  if (failure) throw new CoveyError('failed', `The run failed on the server. ${failure}`);
  await desk.clear();
  // The server leaves once it has told everyone, so there may be nothing to come back to.
  return wantsModel && model ? desk.transfers.fetch(transport, model).catch(() => undefined) : undefined;
}
