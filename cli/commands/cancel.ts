import { callAdmin } from '../../server/access/admin-client.js';
import type { AdminFlags } from '../flags.js';
import type { Output } from '../output.js';

export async function run(output: Output, jobName: string | undefined, { server }: AdminFlags): Promise<void> {
  const { name } = await callAdmin(server, 'CancelJob', { name: jobName });
  output.record({ event: 'cancelled', name });
  output.print(`Cancelled ${name}. Its finished rounds are kept.`);
}
