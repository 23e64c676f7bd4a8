import { callAdmin, getDashboardLinks } from '../../server/access/admin-client.js';
import type { AdminFlags } from '../flags.js';
import type { Output } from '../output.js';

export async function run(output: Output, { server }: AdminFlags): Promise<void> {
  // This fails if the server is not running, so that no dead link is printed.
  await callAdmin(server, 'ListJobs', {});
  const links = await getDashboardLinks(server);
  output.record({ event: 'dashboard', ...links });
  output.print(links.url);
  output.log(
    `Whoever has the link can watch the server, and change nothing. Prometheus reads ${links.metricsUrl}, with what follows the # as its bearer token.`,
  );
}
