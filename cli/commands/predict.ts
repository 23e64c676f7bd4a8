import { routeQuestions, routingSchema } from '../../applications/rag-router/routing.js';
import { openLocalModels } from '../../client/node/local-models.js';
import { readMaybeGzipped } from '../../datasets/node/files.js';
import { parseRankingRecord } from '../../datasets/ranking/records.js';
import { readTexts } from '../../datasets/text-records.js';
import { type CompleteOptions, completePrompts, isLanguageModelPath } from '../../jobs/node/complete.js';
import { predictFile, readRankerName } from '../../jobs/node/predict.js';
import { type RankOptions, rankQueries, readRankingRecords } from '../../jobs/node/rank.js';
import type { Engine } from '../../kernels/engine.js';
import { openEngine } from '../../kernels/node/open-engine.js';
import { escapeCsvCell, escapeUntrustedCsvCell } from '../../shared/csv-cell.js';
import { inputError } from '../../shared/errors.js';
import { isRecord } from '../../shared/objects.js';
import { parseSettings } from '../../shared/settings.js';
import { parseYaml } from '../../shared/yaml.js';
import type { CommonFlags } from '../flags.js';
import { parseLlmFlag } from '../llm-flag.js';
import type { Output } from '../output.js';
import { showTransfer } from '../progress.js';

interface PredictFlags extends CommonFlags, Omit<CompleteOptions, 'sage'>, RankOptions {
  sage?: string | true;
  data?: string;
  prompt?: string;
  query?: string;
  router?: string;
  until?: string;
  llm?: string;
}

async function runClassifier(output: Output, engine: Engine, model: string, { data }: PredictFlags): Promise<void> {
  if (data === undefined) throw inputError(`--prompt needs a language model, and ${model} is not one. Give --data.`);
  const predictions = await predictFile(engine, model, data);
  const formatCell = ([name, value]: [string, string | number]) =>
    typeof value === 'string' ? escapeUntrustedCsvCell(value) : name === 'probability' ? value.toFixed(4) : value;
  for (const prediction of predictions) output.record({ event: 'prediction', ...prediction });
  const rows = predictions.map((prediction) => Object.entries(prediction).map(formatCell).join());
  output.print([Object.keys(predictions[0]).join(), ...rows].join('\n'));
}

function parseSageFlag(flag: PredictFlags['sage']): object | undefined {
  if (flag === undefined) return undefined;
  const options = flag === true ? {} : parseYaml(flag, () => '--sage').value;
  if (!isRecord(options)) throw inputError("--sage takes a set of keys, such as '{ width: 4 }'.");
  return options;
}

async function runCompletion(output: Output, engine: Engine, model: string, flags: PredictFlags): Promise<void> {
  const { data, prompt, maxTokens, temperature, seed } = flags;
  const records =
    data === undefined ? [{ where: '--prompt', prompt }] : readTexts(await readMaybeGzipped(data)).records;
  const completions = await completePrompts(engine, model, records, {
    maxTokens,
    temperature,
    seed,
    sage: parseSageFlag(flags.sage),
    onTransfer: (event) => showTransfer(output, event),
  });
  for (const completion of completions) output.record({ event: 'prediction', ...completion });
  const rows = completions.map(({ text, finished }) => `${escapeCsvCell(text)},${finished}`);
  output.print(data === undefined ? completions[0].text : ['text,finished', ...rows].join('\n'));
}

async function readQueries({ data, prompt, query }: PredictFlags) {
  if (data !== undefined) return readRankingRecords(data);
  return [
    query === undefined
      ? parseRankingRecord({ question: prompt }, '--prompt')
      : parseRankingRecord(parseYaml(query, () => '--query').value, '--query'),
  ];
}

async function runRouter(output: Output, engine: Engine, model: string, flags: PredictFlags): Promise<void> {
  const { router, until, encoder } = flags;
  const context = flags.context ? await readRankingRecords(flags.context) : [];
  const localModels = await openLocalModels(async () => engine, {
    model,
    encoder,
    llm: parseLlmFlag(flags.llm),
    onTransfer: (event) => showTransfer(output, event),
  });
  const decisions = await routeQuestions(
    localModels,
    await readQueries(flags),
    context,
    parseSettings(routingSchema, { router, until }),
  );
  for (const decision of decisions) output.record({ event: 'prediction', ...decision });
  const rows = decisions.map((decision) =>
    [decision.route, decision.reason, decision.answer ?? decision.passages?.join('\n\n')]
      .filter((cell) => cell !== undefined)
      .map(escapeCsvCell)
      .join(),
  );
  output.print([['route', 'reason', ...(until && until !== 'decision' ? [until] : [])].join(), ...rows].join('\n'));
}

async function runRanker(output: Output, engine: Engine, model: string, flags: PredictFlags): Promise<void> {
  const queries = await readQueries(flags);
  const lists = await rankQueries(engine, model, queries, {
    ...flags,
    onTransfer: (event) => showTransfer(output, event),
  });
  for (const items of lists) output.record({ event: 'prediction', items });
  const rows = lists.flatMap((items, i) =>
    items.map(({ id, score }, position) => [i + 1, position + 1, escapeUntrustedCsvCell(id), score.toFixed(4)].join()),
  );
  output.print(['query,rank,id,score', ...rows].join('\n'));
}

export async function run(output: Output, model: string, flags: PredictFlags): Promise<void> {
  if ([flags.data, flags.prompt, flags.query].filter((flag) => flag !== undefined).length !== 1)
    throw inputError('Give either --data or --prompt, or for a ranking model --query.');
  const ranker = await readRankerName(model);
  const handler =
    ranker === 'pre-route'
      ? runRouter
      : ranker
        ? runRanker
        : (await isLanguageModelPath(model))
          ? runCompletion
          : runClassifier;
  if (handler !== runRouter && (flags.router ?? flags.until ?? flags.llm) !== undefined)
    throw inputError(`--router, --until and --llm need a model of Pre-Route, and ${model} is not one.`);
  if (!ranker && (flags.query ?? flags.context) !== undefined)
    throw inputError(`--query and --context need a ranking model, and ${model} is not one.`);
  const engine = await openEngine(flags.backend);
  await handler(output, engine, model, flags).finally(() => engine.close());
}
