import { isDiskFull } from '../../shared/errors.js';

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

/** A caller learns nothing of the server's own errors. */
export const asStatusError = (error: unknown): StatusError =>
  error instanceof StatusError
    ? error
    : new StatusError('INTERNAL', isDiskFull(error) ? "The server's disk is full." : 'The server failed.');
