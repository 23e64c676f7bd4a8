import { appendFile, mkdir, readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { isDiskFull } from '../../shared/errors.js';
import { describeFileError } from '../../shared/node/files.js';
import { encodeFileStart, encodeRound, readLastRound } from './event-file.js';
import type { TrackedRun, Tracker, TrackerSession } from './tracker.js';

const FILE_PREFIX = 'events.out.tfevents.';
const MAX_NAME_LENGTH = 60;

function throwReason(error: unknown): never {
  throw new Error(isDiskFull(error) ? 'the disk is full' : describeFileError(error));
}

/** TensorBoard takes each folder for a run. The id keeps runs of one name apart. */
function getFolderName({ name, id }: TrackedRun): string {
  const safeName = name.replace(/[^\p{L}\p{N}_.=-]+/gu, '-');
  // A trial's name ends with what sets it apart.
  return `${[...safeName].slice(-MAX_NAME_LENGTH).join('')}-${id.slice(0, 8)}`;
}

/** Each session writes a file of its own, since a crash may have left half a record at the end of the last one. */
async function openSession(folder: string): Promise<TrackerSession> {
  await mkdir(folder, { recursive: true });
  const files = (await readdir(folder)).filter((name) => name.startsWith(FILE_PREFIX)).sort();
  let lastRound: number | undefined;
  for (const name of files.toReversed()) lastRound ??= readLastRound(await readFile(join(folder, name)));

  // TensorBoard reads files in the order of their names, so this one must come last even if the clock was set back.
  const lastSeconds = Number.parseInt(files.at(-1)?.slice(FILE_PREFIX.length) ?? '', 10) || 0;
  const path = join(folder, `${FILE_PREFIX}${Math.max(lastSeconds + 1, Math.floor(Date.now() / 1000))}.covey`);
  let hasBegun = false;
  return {
    lastRound: lastRound ?? 0,
    async write(rounds) {
      const start = hasBegun ? [] : [encodeFileStart(rounds[0])];
      await appendFile(path, Buffer.concat([...start, ...rounds.map(encodeRound)])).catch(throwReason);
      hasBegun = true;
    },
  };
}

export const createTensorBoardTracker = (logFolder: string): Tracker => ({
  description: `TensorBoard's folder ${logFolder}`,
  open: (run) => openSession(join(logFolder, getFolderName(run))).catch(throwReason),
});
