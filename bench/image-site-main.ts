// A deployment for the `image-memory` benchmark: `covey server`, and one `covey client` with the images.
import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { callAdmin } from '../server/access/admin-client.js';
import { COVEY_CLI } from './framework-runs.js';
import { startServerProcess } from './server-process.js';

const [folder, jobJson] = process.argv.slice(2);
const { data, rounds, ...job } = JSON.parse(jobJson);
// The run goes on for a round more than is measured, so that the client is still there when its peak is last read.
const server = await startServerProcess(
  folder,
  { ...job, rounds: rounds + 1 },
  { onRound: ({ round }) => round === rounds && process.exit(0), onLog() {} },
);
const { invitation } = await callAdmin(server.out, 'Invite', { uses: 1, validSeconds: 3600 });
const flags = ['--data', data.path, '--state', join(folder, 'client'), '--backend', 'cpu'];
const client = spawn(process.execPath, [COVEY_CLI, 'client', invitation, ...flags], { stdio: 'inherit' });
process.on('exit', () => client.kill('SIGKILL'));
client.on('exit', (status) => process.exit(status || 1));
