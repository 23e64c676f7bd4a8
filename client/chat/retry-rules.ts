// When to repeat a request to a chat endpoint. These are the rules of OpenAI's own client libraries.

const RETRIED_CLIENT_ERRORS = [408, 409, 429];
const DECIMAL = /^\d+(\.\d+)?$/;

export function isRetryable({ status, headers }: Response): boolean {
  const advice = headers.get('x-should-retry');
  if (advice === 'true' || advice === 'false') return advice === 'true';
  return status >= 500 || RETRIED_CLIENT_ERRORS.includes(status);
}

/** How long the response asks the client to wait: in milliseconds, in seconds, or until a date. */
export function parseRetryAfterMs({ headers }: Response): number | undefined {
  const milliseconds = headers.get('retry-after-ms') ?? '';
  if (DECIMAL.test(milliseconds)) return Number(milliseconds);
  const header = headers.get('retry-after') ?? '';
  if (DECIMAL.test(header)) return 1000 * Number(header);
  // An HTTP date starts with a weekday. Date.parse alone would also take "-1" for one.
  const waitMs = /^[A-Z][a-z]{2}/.test(header) ? Date.parse(header) - Date.now() : Number.NaN;
  return Number.isNaN(waitMs) ? undefined : Math.max(0, waitMs);
}
