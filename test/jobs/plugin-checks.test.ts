import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { BUILT_INS } from '../../jobs/builtins.js';
import { importPlugins } from '../../jobs/import-plugins.js';
import { listPluginKinds } from '../../jobs/plugin-checks.js';
import { PluginRegistry } from '../../jobs/plugin-registry.js';
import { resolveJob } from '../../jobs/resolve.js';
import { averagingExtensionPoint, z } from '../../methods/index.js';

const options = z.strictObject({});
const method = { name: 'mine', version: 1, summary: 'Does nothing.', options, create() {} };
const extension = { name: 'mine', extends: averagingExtensionPoint, options, create() {} };
const loss = { name: 'mine', loss() {} };

const importModules = (defaultExports, warn?) =>
  importPlugins(Object.keys(defaultExports), async (name) => ({ default: defaultExports[name] }), warn);

describe.each([
  [{ ...method, options: undefined }, 'the method "mine": "options" is missing. It must be a Zod object'],
  [{ ...method, options: { size: z.number() } }, '"options" must be a Zod object'],
  [{ ...method, options: z.string() }, '"options" must be a Zod object'],
  [{ ...method, options: z.any(), extensionPoint: averagingExtensionPoint }, '"options" must be a Zod object'],
  [{ ...method, version: 0 }, '"version" must be a whole number from 1, not the number 0.'],
  [{ ...method, create: undefined }, '"create" is missing'],
  [{ ...method, async create() {} }, '"create" must be a synchronous function, not an async function.'],
  [{ ...method, name: undefined }, 'the method with no name: "name" is missing'],
  [{ ...method, trains: 'lm' }, '"trains" must be one of classifier, language, ranking, any'],
  [{ ...extension, extends: 'averaging' }, 'the extension "mine": "extends" must be an extension point'],
  [{ ...extension, options: undefined }, 'the extension "mine": "options" is missing'],
  [{ ...loss, option: options }, 'the loss "mine": "option" is not a known key. Did you mean "options"?'],
  [{ ...loss, objective: 'regresion' }, '"objective" must be one of classification, regression'],
  [{ name: 'mine', options, needs: [], training: {}, build() {} }, 'the ranking model "mine": "reads" is missing'],
  [{ name: 'mine', build: {} }, 'the model "mine": "build" must be a synchronous function'],
  [{ name: 'mine', read: [] }, 'the data source "mine": "read" must be a function, not a list.'],
  [{ default: method }, 'has no "create", "build", "verify", "loss" or "read"'],
  [[method], 'is a list within a list'],
  ['./mine.mjs', 'is a string. It must come from defineMethod()'],
])('malformed plugin %#', (plugin, message) => {
  test(`is refused with: ${message}`, async () => {
    await expect(resolveJob({}, [plugin])).rejects.toThrow(message);
    await expect(importModules({ 'mine.mjs': [plugin] })).rejects.toThrow(message);
  });
});

test('an error says where the plugin came from', async () => {
  await expect(resolveJob({}, [loss, {}])).rejects.toThrow(/^plugins\[1\] has no/);
  await expect(importModules({ 'a.mjs': [loss, {}] })).rejects.toThrow(/^a\.mjs's default export\[1\] has no/);
  await expect(importModules({ 'a.mjs': undefined })).rejects.toThrow(/^a\.mjs's default export is undefined\./);
});

test.each(Object.entries(BUILT_INS).filter(([, modules]) => Object.keys(modules).length))(
  'every built-in %s would pass as a plugin of that kind',
  async (kind, modules) => {
    const definitions = await Promise.all(Object.values(modules).map(async (load) => (await load()).default));
    expect(new PluginRegistry(definitions).plugins.map(listPluginKinds)).toEqual(definitions.map(() => [kind]));
  },
);

describe('as in release 0.1.0', () => {
  test('a method needs no summary, and may have other keys and any schema of an object', async () => {
    const plugin = { ...method, summary: undefined, author: 'me', options: options.transform(() => ({ size: 2 })) };
    expect((await resolveJob({ method: 'mine' }, [plugin])).job.method).toEqual({ name: 'mine', size: 2 });
  });

  test('one object can be a method and a verifier', async () => {
    const plugin = { ...method, verify: () => true };
    expect((await resolveJob({ method: 'mine', verifier: 'mine' }, [plugin])).verifier).toBe(plugin);
  });
});

describe('of two plugins with one kind and name', () => {
  test('the first module wins, with a warning that names both', async () => {
    const warn = vi.fn();
    const plugins = await importModules({ 'a.mjs': method, 'b.mjs': { ...method, version: 2 } }, warn);
    expect(plugins).toEqual([method]);
    expect(warn.mock.calls).toEqual([
      [`a.mjs's default export and b.mjs's default export are both the method "mine". Only the first is used.`],
    ]);
  });

  test("the first of a program's list wins, with one warning", async () => {
    const warn = vi.spyOn(console, 'warn').mockImplementation(() => {});
    onTestFinished(() => warn.mockRestore());
    const plugins = [method, { ...method, version: 2 }];
    await resolveJob({}, plugins);
    expect((await resolveJob({ method: 'mine' }, plugins)).definition).toBe(method);
    expect(warn).toHaveBeenCalledOnce();
  });
});

test('the same plugin twice, or one name in two kinds, gets no warning', async () => {
  const warn = vi.fn();
  expect(await importModules({ 'a.mjs': method, 'b.mjs': [method, loss] }, warn)).toEqual([method, loss]);
  expect(warn).not.toHaveBeenCalled();
});
