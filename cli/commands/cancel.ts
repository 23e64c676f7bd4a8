import { callAdmin } from '../../server/admin-client.js';
import type { AdminFlags } from '../flags.js';
import type { Output } from '../output.js';

export async function run(output: Output, wanted: string | undefined, { server }: AdminFlags): Promise<void> {
  const { name } = await callAdmin(server, 'CancelJob', { name: wanted });
  output.record({ event: 'cancelled', name });
  output.say(`Cancelled ${name}. Its finished rounds are kept.`);
}
