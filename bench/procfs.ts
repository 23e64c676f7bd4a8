// Reads the memory, CPU time and children of Linux processes from /proc.
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';

const CLOCK_TICKS_PER_SECOND = 100;

/** Ignores errors from a process that has just ended. */
export function ifAlive<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}

const readProcFile = (pid: number, file: string) => ifAlive(() => readFileSync(`/proc/${pid}/${file}`, 'utf8')) ?? '';

export const readCommandLine = (pid: number) => readProcFile(pid, 'cmdline').replaceAll('\0', ' ');

/** The resident set, its peak, or the proportional set, in MB of a million bytes. It is 0 once the process has ended. */
export function readMegabytes(pid: number, key: 'VmRSS' | 'VmHWM' | 'Pss'): number {
  const text = readProcFile(pid, key === 'Pss' ? 'smaps_rollup' : 'status');
  const kibibytes = Number(new RegExp(`^${key}:\\s+(\\d+)`, 'm').exec(text)?.[1] ?? 0);
  return (kibibytes * 1024) / 1e6;
}

function readStat(pid: number) {
  // The fields are counted from after the command's name, which may itself hold spaces and brackets.
  const fields = readProcFile(pid, 'stat').replace(/.*\) /s, '').split(' ').map(Number);
  return { parent: fields[1], userTicks: fields[11], systemTicks: fields[12] };
}

export function readCpuSeconds(pid: number): number {
  const { userTicks, systemTicks } = readStat(pid);
  return (userTicks + systemTicks) / CLOCK_TICKS_PER_SECOND;
}

/** The process and all its descendants, parents first. */
export function listProcessTree(root: number): number[] {
  const pids = readdirSync('/proc').map(Number).filter(Boolean);
  const parents = pids.map((pid) => readStat(pid).parent);
  const processTree = [root];
  for (const parent of processTree) processTree.push(...pids.filter((_, i) => parents[i] === parent));
  return processTree;
}

/**
 * Finds a descendant of this process by a part of its command line. Inside a PID namespace, the id that `spawn` gives
 * is not the one under which /proc lists the process.
 */
export function findDescendant(commandPart: string): number {
  const [, ...descendants] = listProcessTree(Number(readlinkSync('/proc/self')));
  const pid = descendants.find((each) => readCommandLine(each).includes(commandPart));
  if (pid === undefined) throw new Error(`/proc lists no process that runs ${commandPart}.`);
  return pid;
}
