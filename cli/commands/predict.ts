import { readMaybeGzipped } from '../../datasets/node/files.js';
import { rankingRecordOf } from '../../datasets/ranking/records.js';
import { readTexts } from '../../datasets/texts.js';
import type { Engine } from '../../kernels/engine.js';
import { openEngine } from '../../kernels/node/open.js';
import { csvCell, inertCell } from '../../shared/csv-cell.js';
import { inputError } from '../../shared/errors.js';
import { isRecord } from '../../shared/records.js';
import { parseYaml } from '../../shared/yaml.js';
import { type CompleteOptions, complete, namesLanguageModel } from '../../simulations/complete.js';
import { namesRanker, predict } from '../../simulations/predict.js';
import { type RankOptions, rank, readRecords } from '../../simulations/rank.js';
import type { CommonFlags } from '../flags.js';
import type { Output } from '../output.js';
import { showTransfer } from '../progress.js';

interface Flags extends CommonFlags, Omit<CompleteOptions, 'sage'>, RankOptions {
  sage?: string | true;
  data?: string;
  prompt?: string;
  query?: string;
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

async function list(output: Output, engine: Engine, model: string, flags: Flags): Promise<void> {
  const { data, prompt, query } = flags;
  const [where, fields] =
    query === undefined ? ['--prompt', { question: prompt }] : ['--query', parseYaml(query, () => '--query').value];
  const queries = data === undefined ? [rankingRecordOf(fields, where)] : await readRecords(data);
  const lists = await rank(engine, model, queries, { ...flags, onTransfer: (event) => showTransfer(output, event) });
  for (const items of lists) output.record({ event: 'prediction', items });
  const rows = lists.flatMap((items, i) =>
    items.map(({ id, score }, place) => [i + 1, place + 1, inertCell(id), score.toFixed(4)].join()),
  );
  output.say(['query,rank,id,score', ...rows].join('\n'));
}

export async function run(output: Output, model: string, flags: Flags): Promise<void> {
  if ([flags.data, flags.prompt, flags.query].filter((given) => given !== undefined).length !== 1)
    throw inputError('Give either --data or --prompt, or for a ranking model --query.');
  const work = (await namesRanker(model)) ? list : (await namesLanguageModel(model)) ? write : classify;
  if (work !== list && (flags.query ?? flags.context) !== undefined)
    throw inputError(`--query and --context need a ranking model, and ${model} is not one.`);
  const engine = await openEngine(flags.backend);
  await work(output, engine, model, flags).finally(() => engine.close());
}
