import { loadPlugins } from '../../methods/node/plugins.js';
import { findMethod, methodNames } from '../../methods/registry.js';
import { table } from '../format.js';
import type { Output } from '../output.js';

export async function run(output: Output, flags: { plugin?: string[] }): Promise<void> {
  const own = await loadPlugins(flags.plugin);
  const methods = await Promise.all(methodNames(own).map((name) => findMethod(name, own)));
  for (const { name, version, summary, options } of methods) {
    output.record({ event: 'method', name, version, summary, options: options.safeParse({}).data ?? {} });
  }
  output.say(table([['method', 'what it does'], ...methods.map(({ name, summary }) => [name, summary])], 'left'));
}
