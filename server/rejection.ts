/** A call that the server turns down. The code is the gRPC status that the caller gets. */
export class Rejection extends Error {
  constructor(
    readonly code:
      | 'INVALID_ARGUMENT'
      | 'FAILED_PRECONDITION'
      | 'UNAUTHENTICATED'
      | 'PERMISSION_DENIED'
      | 'NOT_FOUND'
      | 'RESOURCE_EXHAUSTED'
      | 'ABORTED',
    message: string,
  ) {
    super(message);
  }
}
