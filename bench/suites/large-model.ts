import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { pipeline } from 'node:stream/promises';
import { CHUNK_BYTES } from '../../federation/wire.js';
import { range } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { simulate } from '../../simulations/simulate.js';
import { withTempFolder } from '../framework-runs.js';
import { LARGE_MODEL_BYTES } from '../large-model-method.js';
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
      range(LARGE_MODEL_BYTES / CHUNK_BYTES).map(() => chunk),
      socket,
    ),
    once(socket, 'end'),
  ]);
  server.close();
  return performance.now() - started;
}

/** One round with a model of over 2 GiB, on default settings. Both sides refuse any message of over 4 MiB. */
export default async function* benchLargeModel(): AsyncGenerator<Measurement> {
  let ours = 0;
  await withTempFolder((out) =>
    simulate({
      job: { method: 'large-model', rounds: 1, clients: { count: 1 } },
      plugins: [packagePath('dist', 'bench', 'large-model-method.js')],
      backend: 'cpu',
      out,
      onEvent(event) {
        if (event.event === 'round') ours = 1000 * event.seconds;
      },
    }),
  );
  const setup = `gRPC, with a server peak of ${(process.resourceUsage().maxRSS / 2 ** 20).toFixed(1)} GiB,`;
  yield {
    row: `${(LARGE_MODEL_BYTES / 2 ** 30).toFixed(2)} GiB round`,
    setup,
    ours,
    baselineName: 'bare TCP',
    theirs: await measureEchoMs(),
  };
}
