import { buffer } from 'node:stream/consumers';
import type { Anonymized } from '../../applications/anonymizer/anonymize.js';
import { anonymizerSettingsSchema, createAnonymizer } from '../../applications/anonymizer/create-anonymizer.js';
import { DEFAULT_ENTITY_MODEL } from '../../applications/anonymizer/entity-cues.js';
import { explainEdits } from '../../applications/anonymizer/explain.js';
import { openEntityRecognizer, openLocalModels } from '../../client/node/local-models.js';
import { inMemoryFile } from '../../datasets/data-file.js';
import { parseSourceUrl } from '../../datasets/data-source.js';
import { readAllText } from '../../datasets/formats/text-stream.js';
import { openFile } from '../../datasets/node/files.js';
import { getRecordOwner } from '../../datasets/ranking/dataset.js';
import { filterByKind } from '../../datasets/ranking/records.js';
import { readRankingRecords } from '../../domains/ranking/node/saved-model.js';
import type { Engine } from '../../kernels/engine.js';
import { openEngine } from '../../kernels/node/open-engine.js';
import { CoveyError, inputError } from '../../shared/errors.js';
import { parseSettings } from '../../shared/settings.js';
import { parseYaml } from '../../shared/yaml.js';
import type { CommonFlags } from '../flags.js';
import { parseLlmFlag } from '../llm-flag.js';
import type { Output } from '../output.js';
import { showTransfer } from '../progress.js';

type AnonymizeFlags = CommonFlags &
  Partial<Record<'data' | 'model' | 'encoder' | 'llm' | 'scene' | 'limits' | 'intent', string>> & {
    entities?: string | false;
  };

async function readPosts(text?: string, data?: string): Promise<{ texts: string[]; authors?: string[] }> {
  if (text !== undefined && data !== undefined) throw inputError('Give either a text or --data.');
  if (data === undefined) {
    if (text === undefined && process.stdin.isTTY) throw inputError('Give a text, or --data, or pipe the text in.');
    if (text !== undefined) return { texts: [text] };
    const piped = inMemoryFile({ name: 'Standard input', bytes: await buffer(process.stdin) });
    return { texts: [(await readAllText(piped)).replace(/\r?\n$/, '')] };
  }
  if (parseSourceUrl(data)) throw inputError('covey anonymize reads no data source. Give --data a file.');
  if (!/\.jsonl?(\.gz)?$/.test(data)) return { texts: [(await readAllText(await openFile(data))).replace(/\n$/, '')] };
  const records = await readRankingRecords(data);
  const nonPost = records.find(({ kind }) => kind !== 'post');
  if (nonPost) throw inputError(`${nonPost.where}: it must have a "post".`);
  const posts = filterByKind('post', records);
  return { texts: posts.map(({ post }) => post), authors: posts.map((post) => getRecordOwner(post) as string) };
}

/** The command works offline too, so a default model that cannot be had is a warning. One that was named is an error. */
async function openEntities(output: Output, from: string | false | undefined) {
  if (from === false) return undefined;
  try {
    return await openEntityRecognizer(from ?? DEFAULT_ENTITY_MODEL, (event) => showTransfer(output, event));
  } catch (error) {
    if (from !== undefined || !(error instanceof CoveyError)) throw error;
    output.log(
      `Warning: most names will stay, because the model that finds them is not available. ${error.message} --no-entities goes without it.`,
    );
    return undefined;
  }
}

/** The reasons quote the original, so they go to standard error, and standard output can be passed on. */
function showAnonymized(output: Output, result: Anonymized): void {
  output.record({ event: 'anonymized', ...result });
  output.printData(result.text ?? '');
  if (result.text === null) output.log(`Withheld: ${result.withheld}`);
  else if (result.text.trim() !== '') output.log(explainEdits(result));
}

export async function run(output: Output, text: string | undefined, flags: AnonymizeFlags): Promise<void> {
  const anonymizeOptions = parseSettings(anonymizerSettingsSchema, {
    scene: flags.scene,
    limits: flags.limits && parseYaml(flags.limits, () => '--limits').value,
    intents: flags.intent && { [flags.intent]: 1 },
  });
  const { texts, authors } = await readPosts(text, flags.data);
  let enginePromise: Promise<Engine> | undefined;
  const engine = () => {
    enginePromise ??= openEngine(flags).then((opened) => {
      if (opened.info.advice) output.log(opened.info.advice);
      return opened;
    });
    return enginePromise;
  };
  try {
    const localModels = await openLocalModels(engine, {
      model: flags.model,
      encoder: flags.encoder,
      llm: parseLlmFlag(flags.llm),
      onTransfer: (event) => showTransfer(output, event),
    });
    const entities = await openEntities(output, flags.entities);
    const results = await createAnonymizer({ ...localModels, entities }, anonymizeOptions)(texts, authors);
    for (const result of results) showAnonymized(output, result);
    const withheld = results.filter((result) => result.text === null).length;
    if (withheld > 0) throw new CoveyError('failed', `${withheld} of ${results.length} texts were withheld.`);
  } finally {
    await (await enginePromise)?.close();
  }
}
