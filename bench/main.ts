import { readdirSync } from 'node:fs';
import { inputError } from '../shared/errors.js';
import { suggestName } from '../shared/suggest.js';
import { type BenchmarkSuite, runAndReport } from './report.js';

const names = readdirSync(new URL('suites', import.meta.url)).flatMap((file) => /^(.*)\.js$/.exec(file)?.[1] ?? []);
const name = process.argv.slice(2).find((argument) => !argument.startsWith('-')) ?? '';

await runAndReport(async function* () {
  if (!names.includes(name))
    throw inputError(`There is no benchmark "${name}". ${suggestName(name, [...names, 'gpu'])}`);
  const { default: suite }: { default: BenchmarkSuite } = await import(`./suites/${name}.js`);
  yield* suite();
});
