import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import type { KeyValueStore } from '../client/state/key-value-store.js';
import { parseInvitation } from '../federation/invitation.js';
import { callAdmin } from '../server/access/admin-client.js';
import { COVEY_CLI } from './framework-runs.js';
import { findDescendant } from './procfs.js';

export interface RoundLine {
  readonly round: number;
  readonly clients: number;
  readonly seconds: number;
}

/** For a benchmark's clients, which keep no private state. */
export const nullStore: KeyValueStore = {
  locate: (name) => name,
  get: async () => undefined,
  put: async () => {},
  list: async () => [],
  delete: async () => {},
};

/** Starts `covey server` over TLS on loopback, and resolves once it listens. If it ends by itself, so does this process. */
export async function startServerProcess(
  folder: string,
  job: object,
  { onRound, onLog }: { onRound(round: RoundLine): void; onLog(line: string): void },
) {
  const jobPath = join(folder, 'job.yaml');
  const out = join(folder, 'server');
  writeFileSync(jobPath, JSON.stringify(job));
  const flags = ['--out', out, '--listen', '127.0.0.1:0', '--invite-only', '--backend', 'cpu', '--json'];
  const server = spawn(process.execPath, [COVEY_CLI, 'server', jobPath, ...flags]);
  process.on('exit', () => server.kill('SIGKILL'));
  let lastLogLine = '';
  server.on('exit', (status) => {
    console.error(`The server has ended: ${lastLogLine}`);
    process.exit(status || 1);
  });
  createInterface(server.stdout).on('line', (line) => line.includes('"round"') && onRound(JSON.parse(line)));
  await new Promise<void>((resolve) => {
    createInterface(server.stderr).on('line', (line) => {
      if (line.startsWith('Listening')) resolve();
      lastLogLine = line;
      onLog(line);
    });
  });
  return {
    out,
    pid: findDescendant(COVEY_CLI),
    invite: async (uses: number) =>
      parseInvitation((await callAdmin(out, 'Invite', { uses, validSeconds: 86_400 })).invitation),
    async stop() {
      server.removeAllListeners('exit').kill('SIGKILL');
      await once(server, 'exit');
    },
  };
}
