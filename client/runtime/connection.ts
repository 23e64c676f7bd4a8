import { dataSchema } from '../../datasets/schema.js';
import { ContractError } from '../../datasets/tables/contract-check.js';
import type { Job } from '../../federation/job.js';
import { PROTOCOL_VERSION } from '../../federation/wire.js';
import { instantiateMethod, type MethodInstance } from '../../jobs/instance.js';
import type { ChatModel } from '../../models/chat.js';
import type { OpenEncoder } from '../../models/text/encoder.js';
import type { End, GetJobResponse, JoinRequest } from '../../protos/messages.js';
import type { AssetStore, TransferEvent } from '../../shared/assets.js';
import { onAbort } from '../../shared/async/abort.js';
import { CoveyError, getErrorMessage } from '../../shared/errors.js';
import { toPrintable } from '../../shared/printable.js';
import { JobDeclinedError } from '../policy/policy.js';
import { backoff } from '../transport/backoff.js';
import {
  CONNECT_TIMEOUT_MS,
  DisconnectedError,
  TimeoutError,
  type Transport,
  throwIfMisconfigured,
  withTimeout,
} from '../transport/transport.js';
import { HeartbeatSender } from './heartbeat-sender.js';
import { assertCanParticipate, type JobSetupOptions, type PreparedJob, prepareJob } from './job-setup.js';
import type { Participant } from './participant.js';
import { type Connection, type TaskEvent, TaskRunner, type TaskRunnerOptions } from './task-runner.js';

export type ClientEvent =
  | TaskEvent
  | TransferEvent
  | { event: 'connected'; job: Job }
  /** Connected to a server that has no job for this client yet. */
  | { event: 'idle' }
  | { event: 'disconnected'; reason: string };

export type JobOffer = Pick<GetJobResponse, 'offerId' | 'moreJobs'>;

export interface RunClientsOptions extends Omit<TaskRunnerOptions, 'onEvent'>, Omit<JobSetupOptions, 'engine'> {
  /** Opens a connection. `failed` says that the previous one was lost or could not be made. */
  dial(failed: boolean): Transport;
  /** Authenticates the client. It is the first call on each connection. */
  signIn?(transport: Transport): Promise<void>;
  /** The id of an offer that this client has finished or declined. The client waits for a different one. */
  readonly after?: string;
  /** Needed for a job that starts from a checkpoint. */
  readonly assets?: AssetStore;
  /** Needed for a model that reads text through an ONNX encoder. */
  readonly openEncoder?: OpenEncoder;
  /** The site's own language model, which a model such as Pre-Route's may consult. */
  readonly chat?: ChatModel;
  /** Whether to fetch the shared model at the end. */
  readonly wantsModel?: boolean;
  readonly signal?: AbortSignal;
  /** Names this client when it declines a job, if it has not signed in. */
  readonly name?: string;
  /** Called on each connection with the run that the server is serving, which is '' if it has none for this client. */
  onConnect?(transport: Transport, runId: string): Promise<void>;
  onOffer?(offer: JobOffer): void;
  onEvent?(event: ClientEvent): void;
}

export interface RunClientsResult {
  readonly runId: string;
  readonly instance: MethodInstance;
  readonly participants: ReadonlyMap<string, Participant>;
  /** The shared model's file. */
  readonly model?: Uint8Array;
}

/**
 * Takes part in one run until it ends, for one or more clients that share a connection. However the connection is lost,
 * the remedy is the same: join again, and the server repeats the assignments that are still open.
 */
export async function runClients(options: RunClientsOptions): Promise<RunClientsResult> {
  const { signal, onEvent } = options;
  const runner = new TaskRunner(options);
  let prepared: PreparedJob | undefined;
  let failures = 0;
  let everConnected = options.after !== undefined;
  const markConnected = (event: ClientEvent) => {
    failures = 0;
    everConnected = true;
    onEvent?.(event);
  };
  try {
    for (let failed = false; ; failed = true) {
      const transport = options.dial(failed);
      const stopListening = onAbort(signal, () => transport.close('the client was stopped'));
      let offer: GetJobResponse | undefined;
      let disconnect: DisconnectedError;
      try {
        offer = await awaitOffer(transport, options, () => markConnected({ event: 'idle' }));
        options.onOffer?.(offer);
        if (prepared?.runId !== offer.runId || prepared.jobJson !== offer.jobJson)
          prepared = await prepareJob(offer, options, {
            ...options,
            chunks: (digest, offset) => runner.transfers.chunks(transport, digest, offset),
          });
        const { job } = prepared.resolved;
        return await followStream(transport, runner, prepared, options, () =>
          markConnected({ event: 'connected', job }),
        );
      } catch (error) {
        signal?.throwIfAborted();
        if (!everConnected) throwIfMisconfigured(error);
        if (offer && error instanceof CoveyError && error.code === 'input')
          await declineJob(transport, { runId: offer.runId, clientId: options.name }, error);
        if (!(error instanceof DisconnectedError)) throw error;
        disconnect = error;
        if (failures === 0) onEvent?.({ event: 'disconnected', reason: error.message });
        failures++;
      } finally {
        stopListening();
        transport.close('the connection was given up');
      }
      await backoff(failures, disconnect, signal);
    }
  } finally {
    await runner.cancelAll();
  }
}

async function awaitOffer(
  transport: Transport,
  { signIn, after, onConnect }: RunClientsOptions,
  onIdle: () => void,
): Promise<GetJobResponse> {
  if (signIn) await withTimeout(transport, CONNECT_TIMEOUT_MS, signIn(transport));
  for (let first = true; ; first = false) {
    // The first call returns at once, so that the client can report that it is connected but idle.
    const offer = await withTimeout(
      transport,
      CONNECT_TIMEOUT_MS,
      transport.getJob({ protocolVersion: PROTOCOL_VERSION, after, wait: !first, hasRevisedDefaults: true }),
    );
    if (first) await onConnect?.(transport, offer.runId);
    if (offer.runId) return offer;
    if (first) onIdle();
  }
}

/**
 * Tells the server that this client will not run the job. Only a policy's or a contract's reason is sent, because other
 * errors might quote data. If the call fails, the server finds out when its deadline passes.
 */
async function declineJob(
  transport: Transport,
  who: { runId: string; clientId?: string },
  error: CoveyError,
): Promise<void> {
  let reason = 'it cannot run it, and its own output says why';
  if (error instanceof JobDeclinedError) reason = `its policy does not allow it: ${error.reason}`;
  if (error instanceof ContractError) reason = error.reason;
  await withTimeout(transport, CONNECT_TIMEOUT_MS, transport.decline({ ...who, reason })).catch(() => {});
}

function buildJoinRequest({ runId, resolved, participants, description }: PreparedJob): Omit<JoinRequest, 'report'> {
  // Under secure aggregation the statistics are summed in secret, so they must not be sent here.
  const sharedDescription =
    description && resolved.job.privacy.secureAggregation ? { ...description, statistics: undefined } : description;
  return {
    protocolVersion: PROTOCOL_VERSION,
    runId,
    methodVersion: resolved.definition.version,
    poolsScores: true,
    clientIds: [...participants.keys()],
    groups: Object.fromEntries([...participants.values()].flatMap(({ id, group }) => (group ? [[id, group]] : []))),
    descriptionJson: sharedDescription ? JSON.stringify(sharedDescription) : '',
  };
}

/** Follows one Join stream to the end of the run, or throws when the connection is lost. */
async function followStream(
  transport: Transport,
  runner: TaskRunner,
  prepared: PreparedJob,
  options: RunClientsOptions,
  onWelcome: () => void,
): Promise<RunClientsResult> {
  const { runId, resolved, participants, description } = prepared;
  const secureStatistics = resolved.job.privacy.secureAggregation && description;
  const streamAbort = new AbortController();
  let { instance } = prepared;
  let heartbeats: HeartbeatSender | undefined;
  let startIds: readonly string[] = [];
  const [firstParticipant] = participants.values();
  const buildReport = () => firstParticipant.buildReport(instance);
  const report = (await buildReport()) ?? null;
  const connection: Connection = {
    transport,
    isLost: () => streamAbort.signal.aborted,
    drop(error) {
      streamAbort.abort(error);
      const close = () => transport.close(getErrorMessage(error));
      // The operator must hear why a site has stopped answering, and there is no other connection to say it on.
      if (error instanceof JobDeclinedError)
        void declineJob(transport, { runId, clientId: options.name }, error).then(close);
      else close();
    },
    async beforeReply(assignment) {
      // The server holds a reply's weight to the rows in the report, so that goes first.
      await heartbeats?.sendChangedReport();
      if (instance) await options.policy?.recordReply(instance, runId, assignment);
    },
  };
  const welcomeTimer = setTimeout(
    () => connection.drop(new TimeoutError('the server did not answer')),
    CONNECT_TIMEOUT_MS,
  );
  try {
    for await (const event of transport.join({ ...buildJoinRequest(prepared), report })) {
      // Events from a newer server that this version does not know are ignored.
      const { welcome, assignment, withdrawal, settlement, end } = event;
      if (welcome) {
        clearTimeout(welcomeTimer);
        startIds = welcome.startIds;
        heartbeats = new HeartbeatSender(
          transport,
          welcome,
          { buildReport, listProgress: () => runner.listProgress() },
          report,
        );
        heartbeats.sendUntil(streamAbort.signal).catch(connection.drop);
        onWelcome();
      }
      if (event.dataSchema)
        instance ??= await assertCanParticipate(
          instantiateMethod(resolved, dataSchema.parse(JSON.parse(event.dataSchema.json)), prepared.assets),
          prepared,
          options.policy,
        );
      const participant = assignment && participants.get(assignment.clientId);
      if (participant && instance)
        runner.enqueue(
          connection,
          participant,
          assignment,
          participant.runTask.bind(participant, instance, assignment),
        );
      else if (participant && secureStatistics)
        runner.enqueue(connection, participant, assignment, (request) =>
          participant.answerStatistics(resolved.job, secureStatistics, assignment, request),
        );
      if (withdrawal) runner.cancel(({ id }) => id === withdrawal.assignmentId);
      if (settlement && instance) await options.policy?.recordPosition(instance, runId, { ...settlement, startIds });
      if (settlement) runner.applySettlement(connection, instance, participants, settlement);
      if (end)
        return {
          model: await finishRun(transport, runner, end, options),
          instance: instance as MethodInstance,
          participants,
          runId,
        };
    }
    throw new DisconnectedError('the server ended the session');
  } catch (error) {
    throw connection.isLost() && error instanceof DisconnectedError ? streamAbort.signal.reason : error;
  } finally {
    clearTimeout(welcomeTimer);
    streamAbort.abort();
  }
}

async function finishRun(
  transport: Transport,
  runner: TaskRunner,
  { failure, model }: End,
  { wantsModel }: RunClientsOptions,
) {
  if (failure) throw new CoveyError('failed', `The run failed on the server. ${toPrintable(failure)}`);
  await runner.cancelAll();
  // The server exits once it has announced the end, so a failed download is not retried.
  return wantsModel && model ? runner.transfers.fetch(transport, model).catch(() => undefined) : undefined;
}
