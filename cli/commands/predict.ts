import { openMeans } from '../../client/node/means.js';
import { readMaybeGzipped } from '../../datasets/node/files.js';
import { rankingRecordOf } from '../../datasets/ranking/records.js';
import { readTexts } from '../../datasets/texts.js';
import type { Engine } from '../../kernels/engine.js';
import { openEngine } from '../../kernels/node/open.js';
import { route, routingSchema } from '../../methods/pre-route/routing.js';
import { csvCell, inertCell } from '../../shared/csv-cell.js';
import { inputError } from '../../shared/errors.js';
import { isRecord } from '../../shared/records.js';
import { parseSettings } from '../../shared/settings.js';
import { parseYaml } from '../../shared/yaml.js';
import { type CompleteOptions, complete, namesLanguageModel } from '../../simulations/complete.js';
import { predict, rankerNamed } from '../../simulations/predict.js';
import { type RankOptions, rank, readRecords } from '../../simulations/rank.js';
import type { CommonFlags } from '../flags.js';
import { llmIn } from '../llm.js';
import type { Output } from '../output.js';
import { showTransfer } from '../progress.js';

interface Flags extends CommonFlags, Omit<CompleteOptions, 'sage'>, RankOptions {
  sage?: string | true;
  data?: string;
  prompt?: string;
  query?: string;
  router?: string;
  until?: string;
  llm?: string;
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

async function queriesIn({ data, prompt, query }: Flags) {
  if (data !== undefined) return readRecords(data);
  return [
    query === undefined
      ? rankingRecordOf({ question: prompt }, '--prompt')
      : rankingRecordOf(parseYaml(query, () => '--query').value, '--query'),
  ];
}

async function choose(output: Output, engine: Engine, model: string, flags: Flags): Promise<void> {
  const { router, until, encoder } = flags;
  const context = flags.context ? await readRecords(flags.context) : [];
  const means = await openMeans(async () => engine, {
    model,
    encoder,
    llm: llmIn(flags.llm),
    onTransfer: (event) => showTransfer(output, event),
  });
  const all = await route(means, await queriesIn(flags), context, parseSettings(routingSchema, { router, until }));
  for (const routed of all) output.record({ event: 'prediction', ...routed });
  const rows = all.map((routed) =>
    [routed.route, routed.reason, routed.answer ?? routed.passages?.join('\n\n')]
      .filter((cell) => cell !== undefined)
      .map(csvCell)
      .join(),
  );
  output.say([['route', 'reason', ...(until && until !== 'decision' ? [until] : [])].join(), ...rows].join('\n'));
}

async function list(output: Output, engine: Engine, model: string, flags: Flags): Promise<void> {
  const queries = await queriesIn(flags);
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
  const ranker = await rankerNamed(model);
  const work = ranker === 'pre-route' ? choose : ranker ? list : (await namesLanguageModel(model)) ? write : classify;
  if (work !== choose && (flags.router ?? flags.until ?? flags.llm) !== undefined)
    throw inputError(`--router, --until and --llm need a model of Pre-Route, and ${model} is not one.`);
  if (!ranker && (flags.query ?? flags.context) !== undefined)
    throw inputError(`--query and --context need a ranking model, and ${model} is not one.`);
  const engine = await openEngine(flags.backend);
  await work(output, engine, model, flags).finally(() => engine.close());
}
