import { routeQuestions, routingSchema } from '../../applications/rag-router/routing.js';
import { createSageDecoder } from '../../applications/sage-decoding.js';
import { openLocalModels } from '../../client/node/local-models.js';
import type { PredictRequest, PredictResult } from '../../domains/node/adapter.js';
import { isSavedClassifier, loadSavedModelAdapter } from '../../domains/node/index.js';
import { readQueries, readRankerName } from '../../domains/ranking/node/saved-model.js';
import { loadPlugins } from '../../jobs/node/plugins.js';
import { PluginRegistry } from '../../jobs/plugin-registry.js';
import { readSourceUrl } from '../../jobs/read-source-url.js';
import type { Engine } from '../../kernels/engine.js';
import { openEngine } from '../../kernels/node/open-engine.js';
import { checkRunHasModel } from '../../server/storage/run-files.js';
import { escapeCsvCell } from '../../shared/csv-cell.js';
import { inputError } from '../../shared/errors.js';
import { isRecord } from '../../shared/objects.js';
import { parseSettings } from '../../shared/settings.js';
import { parseYaml } from '../../shared/yaml.js';
import type { CommonFlags } from '../flags.js';
import { parseLlmFlag } from '../llm-flag.js';
import type { Output } from '../output.js';
import { showTransfer } from '../progress.js';

interface RouterFlags {
  router?: string;
  until?: string;
  llm?: string;
}

interface PredictFlags
  extends CommonFlags,
    RouterFlags,
    Omit<PredictRequest, 'search' | 'findRanker' | 'findMethod' | 'onTransfer' | 'onText' | 'signal'> {
  data?: string;
  context?: string;
  sage?: string | true;
  stream?: boolean;
  plugin?: string[];
}

function parseSageFlag(flag: PredictFlags['sage']): PredictRequest['search'] {
  if (flag === undefined) return undefined;
  const options = flag === true ? {} : parseYaml(flag, () => '--sage').value;
  if (!isRecord(options)) throw inputError("--sage takes a set of keys, such as '{ width: 4 }'.");
  return createSageDecoder(options);
}

/** Pre-Route's model ranks nothing. It decides how to answer each question, and may go on to answer it. */
async function route(engine: Engine, model: string, request: PredictRequest & RouterFlags): Promise<PredictResult> {
  const { router, until, encoder, onTransfer } = request;
  const { queries, context, warnings } = await readQueries(request);
  const llm = parseLlmFlag(request.llm);
  const localModels = await openLocalModels(async () => engine, { model, encoder, llm, onTransfer });
  const decisions = await routeQuestions(
    localModels,
    queries,
    context,
    parseSettings(routingSchema, { router, until }),
  );
  const header = ['route', 'reason', ...(until && until !== 'decision' ? [until] : [])];
  const lines = decisions.map((decision) =>
    [decision.route, decision.reason, decision.answer ?? decision.passages?.join('\n\n')]
      .filter((cell) => cell !== undefined)
      .map(escapeCsvCell)
      .join(),
  );
  return { predictions: decisions, text: [header.join(), ...lines].join('\n'), warnings };
}

export async function run(output: Output, model: string, flags: PredictFlags): Promise<void> {
  checkRunHasModel(model);
  if ([flags.data, flags.prompt, flags.query].filter((flag) => flag !== undefined).length !== 1)
    throw inputError('Give either --data or --prompt, or for a ranking model --query.');
  const adapter = await loadSavedModelAdapter(model);
  const isRouter = (await readRankerName(model)) === 'pre-route';
  if (!isRouter && (flags.router ?? flags.until ?? flags.llm) !== undefined)
    throw inputError(`--router, --until and --llm need a model of Pre-Route, and ${model} is not one.`);
  if (!adapter.takesQueries && (flags.query ?? flags.context) !== undefined)
    throw inputError(`--query and --context need a ranking model, and ${model} is not one.`);
  if (flags.probabilities && !(await isSavedClassifier(model)))
    throw inputError(`--probabilities needs a classifier, and ${model} is not one.`);
  if (flags.out !== undefined && !(await isSavedClassifier(model)))
    throw inputError(`--out needs a segmentation model, and ${model} is not one.`);
  if (flags.stream && (adapter.takesQueries || (await isSavedClassifier(model))))
    throw inputError(`--stream needs a language model, and ${model} is not one.`);
  if (flags.stream && !output.json && flags.prompt === undefined)
    throw inputError('--stream needs --prompt or --json, since the answers to --data are written side by side.');

  let printedLength = 0;
  const streamText = (text: string, index: number) => {
    output.record({ event: 'text', index, text });
    output.printDataPiece(text);
    printedLength += text.length;
  };
  const streams = flags.stream || (flags.prompt !== undefined && !output.json);

  const plugins = await loadPlugins(flags.plugin);
  const registry = new PluginRegistry(plugins);
  const request: PredictRequest = {
    ...flags,
    data: (await readSourceUrl(flags.data, plugins)) ?? flags.data,
    context: (await readSourceUrl(flags.context, plugins)) ?? flags.context,
    search: parseSageFlag(flags.sage),
    onText: streams ? streamText : undefined,
    findMethod: (name) => registry.find('method', name),
    findRanker: (name) => registry.find('ranker', name),
    onTransfer: (event) => showTransfer(output, event),
  };
  const predict = isRouter ? route : adapter.predict;
  const engine = await openEngine(flags);
  if (engine.info.advice) output.log(engine.info.advice);
  const { predictions, text, warnings = [] } = await predict(engine, model, request).finally(() => engine.close());
  for (const message of warnings) output.log(`Warning: ${message}`);
  for (const prediction of predictions) output.record({ event: 'prediction', ...prediction });
  output.printData(text.slice(printedLength));
}
