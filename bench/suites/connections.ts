import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { packagePath } from '../../shared/node/files.js';
import { readFashionJob } from '../fashion-mnist.js';
import { withTempFolder } from '../framework-runs.js';
import { runMonitored } from '../process-monitor.js';
import type { Measurement } from '../report.js';

const CLIENTS = 5000;
const PER_ROUND = 100;
const IMAGES = 6;

/** One server and 5,000 clients over TLS. Compares rounds before and after every connection is cut at once. */
export default async function* benchConnections(): AsyncGenerator<Measurement> {
  const job = await readFashionJob([
    'model=linear',
    'evaluate.every=1000000',
    `clients={count: ${CLIENTS}, perRound: ${PER_ROUND}}`,
    `data.trainRows=${CLIENTS * IMAGES}`,
    'data.partition={name: iid}',
  ]);
  const { output } = await withTempFolder(async (folder) => {
    await writeFile(join(folder, 'job.json'), JSON.stringify(job));
    return runMonitored([process.execPath, packagePath('dist', 'bench', 'load-generator-main.js'), folder], {});
  });
  const { emptyMb, heldMb, peakMb, before, quiet, reconnecting, after } = JSON.parse(
    /^\{.*/m.exec(output)?.[0] ?? output,
  );
  const formatMs = (seconds: number) => `${(1000 * seconds).toPrecision(2)} ms`;
  const heartbeatLoad = quiet.cpuSeconds / quiet.seconds;
  const cpuPerClient = {
    staying: formatMs(heartbeatLoad / CLIENTS),
    reconnecting: formatMs(reconnecting.cpuSeconds / CLIENTS),
    reply: formatMs((after.cpuSeconds - after.seconds * heartbeatLoad) / (after.count * PER_ROUND)),
  };
  yield {
    row: 'connections',
    setup: `${CLIENTS} that have come back`,
    ours: (1000 * after.seconds) / after.count,
    baselineName: 'before',
    theirs: (1000 * before.seconds) / before.count,
    note: [
      `The server peaks at ${Math.round(peakMb)} MB. It holds ${Math.round(heldMb)} MB with all there, and ${Math.round(emptyMb)} MB with none.`,
      `All come back in ${reconnecting.seconds.toFixed(0)} s.`,
      `Its CPU for one client: ${cpuPerClient.staying} a second to stay, ${cpuPerClient.reconnecting} to come back,`,
      `and ${cpuPerClient.reply} for a reply.`,
    ].join(' '),
  };
}
