import { MAX_MESSAGE_BYTES } from '../../protos/limits.js';
import type * as wire from '../../protos/messages.js';
import { inputError } from '../../shared/errors.js';
import { toPrintable } from '../../shared/printable.js';

/** The connection failed, or the server asked for a fresh start. Joining again is the remedy. */
export class DisconnectedError extends Error {}

/** The peer's certificate is not the expected one. Nothing was sent to it. */
export class UntrustedServerError extends DisconnectedError {}

/** A proxy on the way to the server wants other credentials. */
export class ProxyCredentialsError extends DisconnectedError {}

/** The server was silent for too long. */
export class TimeoutError extends DisconnectedError {}

/** The payload or assignment no longer exists on the server. */
export class NotFoundError extends DisconnectedError {}

/**
 * Throws an input error for a failure that shows a wrong setting, if the client has never reached its server. Later on
 * the same failure may come from a captive portal or a proxy's outage, which go away.
 */
export function throwIfMisconfigured(error: unknown): void {
  if (error instanceof UntrustedServerError)
    throw inputError(`${error.message} Check the invitation, or ask for a new one.`);
  if (error instanceof ProxyCredentialsError) throw inputError(`Cannot reach the server: ${error.message}.`);
}

/** gRPC's status codes. */
const INVALID_ARGUMENT = 3;
const NOT_FOUND = 5;
const PERMISSION_DENIED = 7;
const RESOURCE_EXHAUSTED = 8;
const FAILED_PRECONDITION = 9;
const UNIMPLEMENTED = 12;
const UNAVAILABLE = 14;
const UNAUTHENTICATED = 16;

/** Turns a gRPC status into a `DisconnectedError` if a retry may help, and into an input error if not. */
export function statusToError(code: number, rawMessage: string, address: string): Error {
  const details = toPrintable(rawMessage);
  // RESOURCE_EXHAUSTED means a rate limit, which passes, or an oversized message, which does not.
  if (code === RESOURCE_EXHAUSTED && details.includes('larger than'))
    return inputError(`A message is over the limit of ${MAX_MESSAGE_BYTES} bytes. ${details}.`);
  if ([INVALID_ARGUMENT, FAILED_PRECONDITION, UNAUTHENTICATED, PERMISSION_DENIED].includes(code))
    return inputError(details);
  if (code === UNIMPLEMENTED) return inputError(`${address} is not a Covey server.`);
  if (code === NOT_FOUND) return new NotFoundError(details);
  return new DisconnectedError(code === UNAVAILABLE ? `${address} cannot be reached` : details);
}

/**
 * One connection to a server. No call has a deadline. A call throws `DisconnectedError` if trying again may help, and a
 * `CoveyError` if the server has refused this client.
 */
export interface Transport {
  /** Names the proxy that it goes through, as a clause to follow "the server" in a message. */
  readonly route?: string;
  challenge(request: wire.ChallengeRequest): Promise<wire.ChallengeResponse>;
  signIn(request: wire.SignInRequest): Promise<wire.SignInResponse>;
  /** Sets the bearer token of all later calls. */
  authorise(bearer: string): void;
  getJob(request: wire.Sent<wire.GetJobRequest>): Promise<wire.GetJobResponse>;
  decline(request: wire.Sent<wire.DeclineRequest>): Promise<unknown>;
  join(request: wire.JoinRequest): AsyncIterable<wire.JoinResponse>;
  heartbeat(request: wire.Sent<wire.HeartbeatRequest>): Promise<unknown>;
  download(request: wire.DownloadRequest): AsyncIterable<{ chunk: Uint8Array }>;
  getModel(request: wire.GetModelRequest): AsyncIterable<wire.GetModelResponse>;
  upload(request: wire.Sent<wire.UploadRequest>): Promise<wire.UploadResponse>;
  submit(request: wire.Sent<wire.SubmitRequest>): Promise<wire.SubmitResponse>;
  /** For a relay. */
  relay?(request: wire.RelayRequest): AsyncIterable<wire.RelayResponse>;
  forward?(request: wire.Sent<wire.ForwardRequest>): Promise<unknown>;
  /** SHA-256 in hex, on a platform that has a faster way to it than Web Crypto. */
  sha256?(bytes: Uint8Array): Promise<string>;
  /** Frees a downloaded chunk that will not be read again. */
  release?(chunk: Uint8Array): void;
  /** Makes every call, open or future, throw `DisconnectedError` with this reason. */
  close(reason: string): void;
}

/** How long a client or a relay waits for the server to answer a call that opens a session. */
export const CONNECT_TIMEOUT_MS = 20_000;

/** Closes the transport if `work` takes longer than `timeoutMs`. */
export async function withTimeout<T>(
  transport: Transport,
  timeoutMs: number,
  work: Promise<T>,
  onTimeout?: () => void,
): Promise<T> {
  let timeoutError: TimeoutError | undefined;
  const timer = setTimeout(() => {
    timeoutError = new TimeoutError(`the server${transport.route ?? ''} did not answer for ${timeoutMs / 1000} s`);
    onTimeout?.();
    transport.close(timeoutError.message);
  }, timeoutMs);
  try {
    return await work;
  } catch (error) {
    throw timeoutError && error instanceof DisconnectedError ? timeoutError : error;
  } finally {
    clearTimeout(timer);
  }
}
