import { spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { pathToFileURL } from 'node:url';
import { expect, inject, onTestFinished } from 'vitest';
import { packagePath } from '../../shared/node/files.js';
import { NO_PROXY_SETTINGS } from './proxy.js';

/** For plugins that tests write to scratch folders, where the package's name does not resolve. */
export const METHODS_URL = pathToFileURL(packagePath('dist', 'methods', 'index.js')).href;

/**
 * Starts the built command in a process group of its own, which ends with the test. `inside` is a command to run it
 * under.
 */
export function start(
  args,
  {
    cwd,
    env = {},
    runtime = [process.execPath],
    nodeFlags = [],
    inside = [],
    main = packagePath('dist', 'cli', 'main.js'),
  } = {},
) {
  const [program, ...rest] = [...inside, ...runtime, ...nodeFlags, main, ...args];
  const child = spawn(program, rest, {
    cwd,
    // The machine's proxy cannot be reached from a test's own network.
    env: { ...process.env, ...(inside.length > 0 && NO_PROXY_SETTINGS), ...env },
    detached: true,
  });
  const output = { stdout: '', stderr: '' };
  const changes = new EventEmitter();
  let ended = false;
  for (const stream of ['stdout', 'stderr']) {
    child[stream].on('data', (text) => {
      output[stream] += text;
      changes.emit('change');
    });
  }
  const exited = once(child, 'close').then(([status, signal]) => {
    ended = true;
    changes.emit('change');
    const events = args.includes('--json')
      ? output.stdout
          .split('\n')
          .slice(0, -1)
          .map((line) => JSON.parse(line))
      : [];
    return { status, signal, ...output, events, done: events.find(({ event }) => event === 'done') };
  });
  const signalAll = (signal) => ended || process.kill(-child.pid, signal);
  onTestFinished(() => {
    try {
      signalAll('SIGKILL');
    } catch {}
  });
  return {
    pid: child.pid,
    output,
    exited,
    signalAll,
    /** Waits for output that matches, on either stream. */
    async sees(pattern) {
      for (;;) {
        const match = pattern.exec(output.stdout) ?? pattern.exec(output.stderr);
        if (match) return match;
        if (ended) throw new Error(`It ended without printing ${pattern}:\n${output.stdout}${output.stderr}`);
        await once(changes, 'change');
      }
    },
  };
}

export const covey = (args, options) => start(args, options).exited;

/** Runs a simulation that must succeed. */
export async function simulated(cwd, ...args) {
  const defaults = ['--backend', 'cpu', '--json', ...(inject('simulateFlags') ?? [])];
  const result = await covey(['simulate', ...defaults, ...args], { cwd });
  expect(result.status, result.stderr).toBe(0);
  return result;
}

export const sets = (settings) =>
  Object.entries(settings).flatMap(([key, value]) => ['--set', `${key}=${JSON.stringify(value)}`]);
