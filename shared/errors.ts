import { escapeControls } from './printable.js';

/**
 * - `input`: a file, flag or setting is wrong, and the user can correct it. The command exits with 2.
 * - `payload`: a message between a client and the server breaks its schema.
 * - `lost`: the engine has lost its GPU or its thread. A new engine may succeed.
 * - `failed`: anything else that Covey can explain.
 */
export type ErrorCode = 'input' | 'payload' | 'lost' | 'failed';

/** An error whose message is written for the user: what went wrong, where, and what to do. */
export class CoveyError extends Error {
  override name = 'CoveyError';

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: ErrorOptions,
  ) {
    // A message may quote a peer or a file, and an app may print it as it is.
    super(escapeControls(message), options);
  }
}

export const inputError = (message: string) => new CoveyError('input', message);

/** A client's stored file cannot be trusted. The client stops, and the run waits until the file is restored. */
export class DamagedFileError extends CoveyError {
  constructor(message: string) {
    super('failed', message);
  }
}

/** SQLite reports the last of these when it has no room for its write-ahead log's index. */
const DISK_FULL_CODES = ['ENOSPC', 'EDQUOT', 'SQLITE_FULL', 'SQLITE_IOERR_SHMSIZE'];

export const isDiskFull = (error: unknown) => DISK_FULL_CODES.includes((error as { code?: string })?.code ?? '');

export const isEngineLost = (error: unknown) => error instanceof CoveyError && error.code === 'lost';

/** Whether the machine failed, and not the job or the data, so that the same work can be tried again. */
export const isMachineFault = (error: unknown) => isDiskFull(error) || error instanceof DamagedFileError;

export function getErrorMessage(error: unknown): string {
  if (isDiskFull(error))
    return 'The disk is full. Free some space and repeat the command: it goes on from the last finished round.';
  return error instanceof Error ? error.message : String(error);
}

/** An error as it crosses to another thread or process. */
export interface PackedError {
  code: ErrorCode;
  message: string;
}

export const packError = (error: unknown): PackedError => ({
  code: error instanceof CoveyError ? error.code : 'failed',
  message: getErrorMessage(error),
});

export const unpackError = ({ code, message }: PackedError) => new CoveyError(code, message);
