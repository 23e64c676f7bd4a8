import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { CoveyError, inputError } from '../shared/errors.js';
import { total } from '../shared/math.js';
import { ifAlive, listProcessTree, readCommandLine, readMegabytes } from './procfs.js';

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
const SAMPLES_PER_PSS = 10;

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

class PeakMemoryTracker {
  #samples = 0;
  #summed = 0;
  #proportional = 0;
  readonly #serverPeaks = new Map<number, number>();

  constructor(private readonly serverCommand?: RegExp) {}

  sample(pids: readonly number[]): void {
    const sumMegabytes = (key: 'VmRSS' | 'Pss') => total(pids.map((pid) => readMegabytes(pid, key)));
    this.#samples++;
    this.#summed = Math.max(this.#summed, sumMegabytes('VmRSS'));
    if (this.#samples % SAMPLES_PER_PSS === 0) this.#proportional = Math.max(this.#proportional, sumMegabytes('Pss'));
    for (const pid of pids) this.#sampleServerPeak(pid);
  }

  get peaks(): PeakMemory {
    return { summed: this.#summed, proportional: this.#proportional, server: total([...this.#serverPeaks.values()]) };
  }

  #sampleServerPeak(pid: number): void {
    const commandLine = readCommandLine(pid);
    const peak = readMegabytes(pid, 'VmHWM');
    // A process that has just ended keeps its last peak.
    if (!commandLine || !peak) return;
    // Between fork and exec a child looks like its parent, so it may have been taken for the server before.
    if (this.serverCommand?.test(commandLine)) this.#serverPeaks.set(pid, peak);
    else this.#serverPeaks.delete(pid);
  }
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
  let stopped = false;
  let processTree: number[] = [];
  const memory = new PeakMemoryTracker(server);
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text));
  if (onOutput) child.stdout.on('data', (text) => onOutput(String(text)));

  const sampler = setInterval(() => {
    processTree = listProcessTree(child.pid as number);
    // The first process of an isolated command is `unshare` itself.
    memory.sample(isolated ? processTree.slice(1) : processTree);
    stopped ||= tooSlow?.(startedMs) ?? false;
    if (stopped) child.kill('SIGKILL');
  }, SAMPLE_MS);
  const closed = once(child, 'close').catch(() => {});
  const [status] = await once(child, 'exit').finally(() => clearInterval(sampler));
  if (!isolated) for (const pid of processTree.slice(1)) ifAlive(() => process.kill(pid, 'SIGKILL'));
  await closed;
  if (status !== 0 && !stopped) throw new CoveyError('failed', `${command.join(' ')} failed:\n${output.slice(-4000)}`);
  return { startedMs, output, stopped, memory: memory.peaks };
}
