import type { ExtensionDefinition, ExtensionPoint, Plugin, PluginsByKind } from '../federation/contract.js';
import { isRecord } from '../shared/objects.js';
import { type KeyPath, SettingError } from '../shared/settings.js';
import { suggestName } from '../shared/suggest.js';
import { BUILT_INS } from './builtins.js';

export type PluginKind = keyof PluginsByKind;

/** The members that show a plugin's kind. The first kind whose members are all there is taken. */
const DISTINCTIVE_MEMBERS: Readonly<Record<PluginKind, readonly string[]>> = {
  method: ['version', 'options', 'create'],
  extension: ['extends', 'options', 'create'],
  ranker: ['reads', 'options', 'build'],
  model: ['build'],
  verifier: ['verify'],
  loss: ['loss'],
  dataSource: ['read'],
};

/** Nothing, if the value is no plugin. */
export function detectPluginKind(value: unknown): PluginKind | undefined {
  if (!isRecord(value) || !value.name) return undefined;
  const kinds = Object.keys(DISTINCTIVE_MEMBERS) as PluginKind[];
  return kinds.find((kind) => DISTINCTIVE_MEMBERS[kind].every((member) => value[member]));
}

const getRegistryKey = (plugin: Plugin) =>
  'extends' in plugin ? `${plugin.extends.name}/${plugin.name}` : plugin.name;

/** `path` is the job's key that gave the name. */
export const unknownNameError = (path: KeyPath, name: string, known: readonly string[]) =>
  new SettingError(path, `"${name}" is not known. ${suggestName(name, known)} If a plugin adds it, give its --plugin.`);

/**
 * Everything that a job can name: the built-ins and the user's plugins, which replace built-ins of the same name. A job
 * only ever names these; it never carries code.
 */
export class PluginRegistry {
  constructor(private readonly plugins: readonly Plugin[] = []) {}

  /** The built-ins first. An extension is listed as `POINT/NAME`. */
  listNames(kind: PluginKind): string[] {
    return [...new Set([...Object.keys(BUILT_INS[kind]), ...this.#listPlugins(kind).map(getRegistryKey)])];
  }

  async find<Kind extends PluginKind>(kind: Kind, name: string): Promise<PluginsByKind[Kind] | undefined> {
    const plugin = this.#listPlugins(kind).find((each) => getRegistryKey(each) === name);
    if (plugin || !Object.hasOwn(BUILT_INS[kind], name)) return plugin;
    return (await BUILT_INS[kind][name]()).default;
  }

  /** Throws if the name is not known. `path` is the job's key that gave it. */
  async require<Kind extends PluginKind>(kind: Kind, name: string, path: KeyPath): Promise<PluginsByKind[Kind]> {
    const found = await this.find(kind, name);
    if (found) return found;
    throw unknownNameError(path, name, this.listNames(kind));
  }

  /** The extensions of one point, in the order in which they apply. */
  listExtensions(point: ExtensionPoint): Promise<ExtensionDefinition[]> {
    const keys = this.listNames('extension').filter((key) => key.startsWith(`${point.name}/`));
    return Promise.all(keys.map((key) => this.require('extension', key, ['method'])));
  }

  #listPlugins<Kind extends PluginKind>(kind: Kind): PluginsByKind[Kind][] {
    return this.plugins.filter((plugin): plugin is PluginsByKind[Kind] => detectPluginKind(plugin) === kind);
  }
}
