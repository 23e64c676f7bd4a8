import { readStatus } from '../../server/storage/run-folder.js';
import { counted, metricsLine } from '../format.js';
import type { Output } from '../output.js';

export async function run(output: Output, folder: string): Promise<void> {
  const { state, failure, method, rounds, history } = await readStatus(folder);
  const metrics = history.at(-1)?.metrics ?? {};
  output.record({ event: 'status', state, failure, method, round: history.length, rounds, metrics });
  output.say(`${state}: ${method}, ${history.length} of ${counted(rounds, 'round')} done`);
  if (history.length) output.say(metricsLine(metrics));
  if (failure) output.say(failure);
  if (state === 'interrupted') output.say('Repeat its command to go on.');
}
