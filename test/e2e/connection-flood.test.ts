import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { connect } from 'node:tls';
import { expect, onTestFinished, test } from 'vitest';
import { range } from '../../shared/math.js';
import { covey, start } from '../support/cli.js';
import { fruitCsv, scratch } from '../support/files.js';

test.runIf(process.platform === 'linux')(
  'a site joins and finishes a run while 300 silent connections are made to a server with 256 files',
  async () => {
    const cwd = scratch({ 'job.yaml': 'rounds: 12\nclients: { count: 1 }', 'rows.csv': fruitCsv(40, 1) });
    const options = { cwd, env: { XDG_STATE_HOME: join(cwd, 'state') } };
    const server = start(
      ['server', 'job.yaml', '--out', 'run', '--listen', '127.0.0.1:0', '--invite-only', '--backend', 'cpu', '--json'],
      { ...options, inside: ['sh', '-c', 'ulimit -n 256 && exec "$@"', 'sh'] },
    );
    const [, host, port] = await server.sees(/Listening on (\S+):(\d+)\. /);
    const invitation = (await covey(['invite'], options)).stdout.trim();

    const connectSilently = () =>
      new Promise((resolve) => {
        const socket = connect({ host, port: Number(port), ALPNProtocols: ['h2'], rejectUnauthorized: false });
        onTestFinished(() => socket.destroy());
        socket.on('secureConnect', resolve).on('error', resolve).on('close', resolve).resume();
      });
    await Promise.all(range(300).map(connectSilently));
    expect(readdirSync(`/proc/${server.pid}/fd`).length).toBeLessThan(192);

    const site = covey(['client', invitation, '--data', 'rows.csv', '--backend', 'cpu'], options);
    const { status, stderr, done } = await server.exited;
    expect(status, stderr).toBe(0);
    expect(done.rounds).toBe(12);
    expect((await site).status).toBe(0);
  },
);
