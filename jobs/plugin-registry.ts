import type { ExtensionDefinition, ExtensionPoint, Plugin, PluginsByKind } from '../federation/contract.js';
import type { MethodFinder } from '../models/classifiers/predictor.js';
import { describeValue } from '../shared/check-members.js';
import { inputError } from '../shared/errors.js';
import { type KeyPath, SettingError } from '../shared/settings.js';
import { suggestName } from '../shared/suggest.js';
import { BUILT_INS } from './builtins.js';
import { checkPlugins, getRegistryKey, listPluginKinds, type PluginKind } from './plugin-checks.js';

/** `path` is the job's key that gave the name. */
export const unknownNameError = (path: KeyPath, name: string, known: readonly string[]) =>
  new SettingError(path, `"${name}" is not known. ${suggestName(name, known)} If a plugin adds it, give its --plugin.`);

/**
 * Everything that a job can name: the built-ins and the user's plugins, which replace built-ins of the same name. A job
 * only ever names these; it never carries code.
 */
export class PluginRegistry {
  /** No two have the same kind and name. */
  readonly plugins: readonly Plugin[];

  /** Throws if a plugin is malformed. */
  constructor(plugins: readonly Plugin[] = []) {
    if (!Array.isArray(plugins)) throw inputError(`"plugins" must be a list, not ${describeValue(plugins)}.`);
    this.plugins = checkPlugins(plugins.map((value, i) => ({ value, origin: `plugins[${i}]` })));
  }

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
    return this.plugins.filter((plugin): plugin is PluginsByKind[Kind] => listPluginKinds(plugin).includes(kind));
  }
}

/** For opening a saved model that its method defines. */
export const createMethodFinder =
  (plugins?: readonly Plugin[]): MethodFinder =>
  (name) =>
    new PluginRegistry(plugins).find('method', name);
