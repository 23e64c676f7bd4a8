import { inputError } from '../../shared/errors.js';
import { describeFileError } from '../../shared/node/files.js';
import { loadOptional } from '../../shared/node/optional-packages.js';
import { pickBy } from '../../shared/objects.js';
import { escapeControls } from '../../shared/printable.js';

const LEVELS: Record<string, 'warn' | 'error'> = {
  warning: 'warn',
  waiting: 'warn',
  refused: 'warn',
  declined: 'warn',
  failed: 'error',
};
/** These come once for each reply, heartbeat or chunk. */
const UNLOGGED_EVENTS = ['answered', 'progress', 'transfer'];
/** Live objects that some events carry. */
const UNLOGGED_KEYS = ['handle', 'finished'];

/** A listener that appends each event to a file, if there is one, and passes it on. */
export async function withEventLog<Event extends { event: string }>(
  path: string | undefined,
  next?: (event: Event) => void,
) {
  if (path === undefined) return next;
  const { default: pino } = await loadOptional('log', () => import('pino'));
  let destination: ReturnType<typeof pino.destination>;
  try {
    // A log that can no longer be written must not stop the run.
    destination = pino.destination({ dest: path, sync: true, mkdir: true, maxLength: 2 ** 24 }).on('error', () => {});
  } catch (error) {
    throw inputError(`Cannot write the log to ${path}: ${describeFileError(error)}.`);
  }
  const logger = pino(
    {
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (level) => ({ level }) },
      hooks: { streamWrite: escapeControls },
    },
    destination,
  );
  return (event: Event) => {
    if (!UNLOGGED_EVENTS.includes(event.event))
      logger[LEVELS[event.event] ?? 'info'](pickBy(event, (_, key) => !UNLOGGED_KEYS.includes(key)));
    next?.(event);
  };
}
