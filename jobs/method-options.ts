import type * as z from 'zod';
import type { ExtensionDefinition, MethodDefinition } from '../federation/contract.js';
import { pickBy } from '../shared/objects.js';
import { parseSettings, toggleable } from '../shared/settings.js';
import type { PluginRegistry } from './plugin-registry.js';

type Options = Record<string, unknown>;

/** Parses a method's options, with a key for each extension that it can take. Returns the extensions that are switched on. */
export async function resolveMethodOptions(
  definition: MethodDefinition,
  written: Options,
  registry: PluginRegistry,
): Promise<{ options: Options; extensions: ExtensionDefinition[] }> {
  const point = definition.extensionPoint;
  if (!point) return { options: parseSettings(definition.options, written, ['method']), extensions: [] };

  const available = await registry.listExtensions(point);
  const extensionShape = Object.fromEntries(available.map(({ name, options }) => [name, toggleable(options)]));
  // A method may declare an extension's key itself, to switch it on by default or to refuse it.
  const ownSchema: z.ZodObject = definition.options;
  const schema = ownSchema.safeExtend(pickBy(extensionShape, (_, name) => !Object.hasOwn(ownSchema.shape, name)));
  const parsed: Options = parseSettings(schema, written, ['method']);

  // The order of the keys is part of a run folder's name, and of every assignment id.
  const keyOrder = Object.keys({ ...point.options.shape, ...extensionShape, ...parsed });
  const options = Object.fromEntries(keyOrder.filter((key) => key in parsed).map((key) => [key, parsed[key]]));
  return { options, extensions: available.filter(({ name }) => options[name] !== undefined) };
}
