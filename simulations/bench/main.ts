import { readdirSync } from 'node:fs';
import { inputError } from '../../shared/errors.js';
import { suggest } from '../../shared/suggest.js';
import { report, type Suite } from './report.js';

const names = readdirSync(new URL('suites', import.meta.url)).flatMap((file) => /^(.*)\.js$/.exec(file)?.[1] ?? []);
const name = process.argv.slice(2).find((argument) => !argument.startsWith('-')) ?? '';

await report(async function* () {
  if (!names.includes(name)) throw inputError(`There is no benchmark "${name}". ${suggest(name, names)}`);
  const { default: suite }: { default: Suite } = await import(`./suites/${name}.js`);
  yield* suite();
});
