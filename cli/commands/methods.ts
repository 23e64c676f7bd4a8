import { loadPlugins } from '../../jobs/node/plugins.js';
import { findMethod, listMethodNames } from '../../jobs/resolve.js';
import { formatTable } from '../format.js';
import type { Output } from '../output.js';

export async function run(output: Output, flags: { plugin?: string[] }): Promise<void> {
  const plugins = await loadPlugins(flags.plugin);
  const methods = await Promise.all(listMethodNames(plugins).map((name) => findMethod(name, plugins)));
  for (const { name, version, summary, options } of methods) {
    output.record({ event: 'method', name, version, summary, options: options.safeParse({}).data ?? {} });
  }
  output.print(
    formatTable([['method', 'what it does'], ...methods.map(({ name, summary }) => [name, summary])], 'left'),
  );
}
