import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { packagePath } from '../../shared/node/files.js';
import { readFashionJob } from '../fashion-mnist.js';
import { runMonitored } from '../process-monitor.js';
import type { Measurement } from '../report.js';
import { withTempFolder } from '../runners.js';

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
  const formatCpuPerItem = (cpuSeconds: number, count: number) => `${((1000 * cpuSeconds) / count).toPrecision(2)} ms`;
  yield {
    row: 'connections',
    us: `${CLIENTS} that have come back`,
    ours: (1000 * after.seconds) / after.count,
    peer: 'before',
    theirs: (1000 * before.seconds) / before.count,
    note: [
      `The server peaks at ${Math.round(peakMb)} MB. It holds ${Math.round(heldMb)} MB with all there, and ${Math.round(emptyMb)} MB with none.`,
      `All come back in ${reconnecting.seconds.toFixed(0)} s.`,
      `Its CPU for one client: ${formatCpuPerItem(quiet.cpuSeconds, CLIENTS * quiet.seconds)} a second to stay, ${formatCpuPerItem(reconnecting.cpuSeconds, CLIENTS)} to come back,`,
      `and ${formatCpuPerItem(after.cpuSeconds - (after.seconds * quiet.cpuSeconds) / quiet.seconds, after.count * PER_ROUND)} for a reply.`,
    ].join(' '),
  };
}
