import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { CoveyError, inputError } from '../shared/errors.js';
import { total } from '../shared/math.js';

/** Peaks, in MB of a million bytes. */
export interface PeakMemory {
  /** The sum of all processes' resident sets. A shared page counts once for each process. */
  readonly summed: number;
  /** The sum with shared pages counted once (PSS). That is slow to read, so it is sampled a tenth as often. */
  readonly proportional: number;
  /** The kernel's own high-water marks of the server's processes, added up. */
  readonly server: number;
}

export interface MonitorResult {
  /** Since the epoch. */
  readonly startedMs: number;
  readonly output: string;
  readonly memory: PeakMemory;
  /** Whether the command was killed because `tooSlow` said so. */
  readonly stopped: boolean;
}

export interface MonitorOptions {
  readonly env?: NodeJS.ProcessEnv;
  /** Matches the command lines of the server's processes. */
  readonly server?: RegExp;
  /** Called at each sample. Returning true kills the command. */
  tooSlow?(startedMs: number): boolean;
  onOutput?(text: string): void;
}

const SAMPLE_MS = 250;
/**
 * Runs a command in a network namespace with only loopback. Its processes die with the command or with this process.
 */
const ISOLATION_COMMAND = [
  'setpriv',
  '--pdeathsig',
  'KILL',
  'unshare',
  '--map-root-user',
  '--net',
  '--pid',
  '--fork',
  '--kill-child',
  'sh',
  '-c',
  'ip link set lo up && exec "$@"',
  'sh',
];

/** Ignores errors from a process that has just ended. */
function ifAlive<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {}
}

const readProcFile = (pid: number, file: string) => ifAlive(() => readFileSync(`/proc/${pid}/${file}`, 'utf8')) ?? '';

const readMegabytes = (pid: number, file: string, key: string) =>
  (Number(new RegExp(`^${key}:\\s+(\\d+)`, 'm').exec(readProcFile(pid, file))?.[1] ?? 0) * 1024) / 1e6;

function listProcessTree(root: number): number[] {
  const pids = readdirSync('/proc').map(Number).filter(Boolean);
  const parents = pids.map((pid) => Number(/.*\) . (\d+)/s.exec(readProcFile(pid, 'stat'))?.[1]));
  const processTree = [root];
  for (const parent of processTree) processTree.push(...pids.filter((_, i) => parents[i] === parent));
  return processTree;
}

/** Runs a command to its end, in a network namespace if the system allows, and samples its process tree's memory. */
export async function runMonitored(
  command: readonly string[],
  { env, server, tooSlow, onOutput }: MonitorOptions,
): Promise<MonitorResult> {
  if (process.platform !== 'linux') throw inputError('This benchmark reads /proc, so it needs Linux.');
  const isolated = spawnSync(ISOLATION_COMMAND[0], [...ISOLATION_COMMAND.slice(1), 'true']).status === 0;
  if (!isolated) process.stderr.write('No network namespace could be made, so this runs on the shared loopback.\n');
  const [program, ...args] = [...(isolated ? ISOLATION_COMMAND : []), ...command];
  const startedMs = Date.now();
  const child = spawn(program, args, { env: { ...process.env, ...env }, stdio: ['ignore', 'pipe', 'pipe'] });
  let output = '';
  let samples = 0;
  let stopped = false;
  let summed = 0;
  let proportional = 0;
  let processTree: number[] = [];
  const highWaterMarks = new Map<number, number>();
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text));
  if (onOutput) child.stdout.on('data', (text) => onOutput(String(text)));

  const sampler = setInterval(() => {
    processTree = listProcessTree(child.pid as number);
    const measuredPids = processTree.slice(Number(isolated));
    summed = Math.max(summed, total(measuredPids.map((pid) => readMegabytes(pid, 'status', 'VmRSS'))));
    if (samples++ % 10 === 9)
      proportional = Math.max(
        proportional,
        total(measuredPids.map((pid) => readMegabytes(pid, 'smaps_rollup', 'Pss'))),
      );
    // Between fork and exec, a child looks like its parent.
    for (const pid of measuredPids) {
      const line = readProcFile(pid, 'cmdline').replaceAll('\0', ' ');
      if (line)
        highWaterMarks.set(
          pid,
          server?.test(line) ? readMegabytes(pid, 'status', 'VmHWM') || (highWaterMarks.get(pid) ?? 0) : 0,
        );
    }
    stopped ||= tooSlow?.(startedMs) ?? false;
    if (stopped) child.kill('SIGKILL');
  }, SAMPLE_MS);
  const closed = once(child, 'close').catch(() => {});
  const [status] = await once(child, 'exit').finally(() => clearInterval(sampler));
  if (!isolated) for (const pid of processTree.slice(1)) ifAlive(() => process.kill(pid, 'SIGKILL'));
  await closed;
  if (status !== 0 && !stopped) throw new CoveyError('failed', `${command.join(' ')} failed:\n${output.slice(-4000)}`);
  return { startedMs, output, stopped, memory: { summed, proportional, server: total([...highWaterMarks.values()]) } };
}
