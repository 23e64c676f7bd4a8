import { isDiskFull } from '../../shared/errors.js';
import { MissingPackageError } from '../../shared/node/optional-packages.js';

/** A call that the server turns down. The code is the gRPC status that the caller gets. */
export class StatusError extends Error {
  constructor(
    readonly code:
      | 'INVALID_ARGUMENT'
      | 'FAILED_PRECONDITION'
      | 'UNAUTHENTICATED'
      | 'PERMISSION_DENIED'
      | 'NOT_FOUND'
      | 'RESOURCE_EXHAUSTED'
      | 'ABORTED'
      | 'INTERNAL',
    message: string,
  ) {
    super(message);
  }
}

/** A caller learns nothing of the server's own errors, except that its disk is full or that it lacks a package. */
export function asStatusError(error: unknown): StatusError {
  if (error instanceof StatusError) return error;
  if (error instanceof MissingPackageError) return new StatusError('INTERNAL', error.message);
  return new StatusError('INTERNAL', isDiskFull(error) ? "The server's disk is full." : 'The server failed.');
}
