import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { type AddressInfo, connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { CHUNK_BYTES } from '../../federation/wire.js';
import { range } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { simulate } from '../../simulations/simulate.js';
import { LARGE_DUMMY_BYTES } from '../large-dummy.js';
import type { Measurement } from '../report.js';

/** The same bytes there and back over a bare socket, with nothing checked or stored. */
async function measureEchoMs(): Promise<number> {
  const server = createServer((socket) => socket.pipe(socket));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const chunk = new Uint8Array(CHUNK_BYTES);
  const started = performance.now();
  const socket = connect((server.address() as AddressInfo).port, '127.0.0.1').resume();
  await Promise.all([
    pipeline(
      range(LARGE_DUMMY_BYTES / CHUNK_BYTES).map(() => chunk),
      socket,
    ),
    once(socket, 'end'),
  ]);
  server.close();
  return performance.now() - started;
}

/** One round with a model of over 2 GiB, on default settings. Both sides refuse any message of over 4 MiB. */
export default async function* benchLargeModel(): AsyncGenerator<Measurement> {
  const out = await mkdtemp(join(tmpdir(), 'covey-bench-'));
  let ours = 0;
  try {
    await simulate({
      job: { method: 'ballast', rounds: 1, clients: { count: 1 } },
      plugins: [packagePath('dist', 'bench', 'large-dummy.js')],
      backend: 'cpu',
      out,
      onEvent(event) {
        if (event.event === 'round') ours = 1000 * event.seconds;
      },
    });
  } finally {
    await rm(out, { recursive: true, force: true });
  }
  const us = `gRPC, with a server peak of ${(process.resourceUsage().maxRSS / 2 ** 20).toFixed(1)} GiB,`;
  yield {
    row: `${(LARGE_DUMMY_BYTES / 2 ** 30).toFixed(2)} GiB round`,
    us,
    ours,
    peer: 'bare TCP',
    theirs: await measureEchoMs(),
  };
}
