import { readMaybeGzipped } from '../../datasets/node/files.js';
import { readTexts } from '../../datasets/texts.js';
import type { Engine } from '../../kernels/engine.js';
import { openEngine } from '../../kernels/node/open.js';
import { csvCell, inertCell } from '../../shared/csv-cell.js';
import { inputError } from '../../shared/errors.js';
import { isRecord } from '../../shared/records.js';
import { parseYaml } from '../../shared/yaml.js';
import { type CompleteOptions, complete, namesLanguageModel } from '../../simulations/complete.js';
import { predict } from '../../simulations/predict.js';
import type { CommonFlags } from '../flags.js';
import type { Output } from '../output.js';
import { showTransfer } from '../progress.js';

interface Flags extends CommonFlags, Omit<CompleteOptions, 'sage'> {
  sage?: string | true;
  data?: string;
  prompt?: string;
}

async function classify(output: Output, engine: Engine, model: string, { data }: Flags): Promise<void> {
  if (data === undefined) throw inputError(`--prompt needs a language model, and ${model} is not one. Give --data.`);
  const predictions = await predict(engine, model, data);
  const cellOf = ([name, value]: [string, string | number]) =>
    typeof value === 'string' ? inertCell(value) : name === 'probability' ? value.toFixed(4) : value;
  for (const prediction of predictions) output.record({ event: 'prediction', ...prediction });
  const rows = predictions.map((prediction) => Object.entries(prediction).map(cellOf).join());
  output.say([Object.keys(predictions[0]).join(), ...rows].join('\n'));
}

function sageIn(given: Flags['sage']): object | undefined {
  if (given === undefined) return undefined;
  const options = given === true ? {} : parseYaml(given, () => '--sage').value;
  if (!isRecord(options)) throw inputError("--sage takes a set of keys, such as '{ width: 4 }'.");
  return options;
}

async function write(output: Output, engine: Engine, model: string, flags: Flags): Promise<void> {
  const { data, prompt, maxTokens, temperature, seed } = flags;
  const records =
    data === undefined ? [{ where: '--prompt', prompt }] : readTexts(await readMaybeGzipped(data)).records;
  const completions = await complete(engine, model, records, {
    maxTokens,
    temperature,
    seed,
    sage: sageIn(flags.sage),
    onTransfer: (event) => showTransfer(output, event),
  });
  for (const completion of completions) output.record({ event: 'prediction', ...completion });
  const rows = completions.map(({ text, finished }) => `${csvCell(text)},${finished}`);
  output.say(data === undefined ? completions[0].text : ['text,finished', ...rows].join('\n'));
}

export async function run(output: Output, model: string, flags: Flags): Promise<void> {
  if ((flags.data === undefined) === (flags.prompt === undefined)) throw inputError('Give either --data or --prompt.');
  const work = (await namesLanguageModel(model)) ? write : classify;
  const engine = await openEngine(flags.backend);
  await work(output, engine, model, flags).finally(() => engine.close());
}
