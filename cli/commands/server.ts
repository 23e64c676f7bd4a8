import { checkJob } from '../../methods/registry.js';
import { startServer } from '../../server/start.js';
import { readJobFile } from '../../simulations/job-file.js';
import { loadPlugins } from '../../simulations/plugins.js';
import type { JobFlags } from '../flags.js';
import { someNames } from '../format.js';
import type { Output } from '../output.js';
import { Progress, recordDone, showBackend } from '../progress.js';
import { closingTables } from '../summary.js';

export async function run(
  output: Output,
  path: string,
  flags: JobFlags & { out: string; listen: string },
): Promise<void> {
  const { written, locate } = await readJobFile(path, flags.set ?? [], 'deployment');
  const progress = new Progress(output);
  let over = false;
  try {
    const checked = await checkJob(written, await loadPlugins(flags.plugin));
    const { rounds, method } = checked.job;
    const server = await startServer({
      job: checked,
      out: flags.out,
      listen: flags.listen,
      backend: flags.backend,
      onEvent(event) {
        if (event.event !== 'joined' && event.event !== 'left') progress.show(event);
        else if (!over) output.note(`${someNames(event.clients)} ${event.event}; ${event.present} here.`);
      },
    });
    showBackend(output, server.backend);
    output.note(`Listening on ${server.address}. Join with: covey client ${server.address} --data PATH`);
    progress.begin(rounds, server.resumedAfter);
    try {
      const { last, modelPath, serverModelPath, modelSha256 } = await server.finished.finally(() => {
        over = true;
        progress.end();
      });
      recordDone(output, { rounds, metrics: last.metrics, backend: server.backend.name, modelSha256 });
      output.say(closingTables([{ ...last, method: method.name }]));
      if (modelPath) output.say(`Model: ${modelPath}`);
      if (serverModelPath) output.say(`The server's model: ${serverModelPath}`);
      if (modelPath || serverModelPath) output.say(`modelSha256 ${modelSha256}`);
    } finally {
      await server.drain();
    }
  } catch (error) {
    throw locate(error);
  }
}
