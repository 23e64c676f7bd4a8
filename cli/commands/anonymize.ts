import { text as wholeStream } from 'node:stream/consumers';
import { openMeans } from '../../client/node/means.js';
import { wholeText } from '../../datasets/formats/text.js';
import { openFile } from '../../datasets/node/files.js';
import { ofKind } from '../../datasets/ranking/records.js';
import type { Engine } from '../../kernels/engine.js';
import { openEngine } from '../../kernels/node/open.js';
import type { Anonymized } from '../../methods/intent-anony/anonymizer.js';
import { activeIn } from '../../methods/intent-anony/budget.js';
import { anonymizerOf, termsSchema } from '../../methods/intent-anony/open.js';
import { CoveyError, inputError } from '../../shared/errors.js';
import { printable } from '../../shared/printable.js';
import { parseSettings } from '../../shared/settings.js';
import { parseYaml } from '../../shared/yaml.js';
import { readRecords } from '../../simulations/rank.js';
import type { CommonFlags } from '../flags.js';
import { llmIn } from '../llm.js';
import type { Output } from '../output.js';
import { showTransfer } from '../progress.js';

type Flags = CommonFlags &
  Partial<Record<'data' | 'model' | 'encoder' | 'llm' | 'scene' | 'limits' | 'intent', string>>;

async function textsIn(text: string | undefined, data: string | undefined): Promise<string[]> {
  if (text !== undefined && data !== undefined) throw inputError('Give either a text or --data.');
  if (data === undefined) {
    if (text === undefined && process.stdin.isTTY) throw inputError('Give a text, or --data, or pipe the text in.');
    return [text ?? (await wholeStream(process.stdin)).replace(/\r?\n$/, '')];
  }
  if (!/\.jsonl?(\.gz)?$/.test(data)) return [(await wholeText(await openFile(data))).replace(/\n$/, '')];
  const records = await readRecords(data);
  const odd = records.find(({ kind }) => kind !== 'post');
  if (odd) throw inputError(`${odd.where}: it must have a "post".`);
  return ofKind('post', records).map(({ post }) => post);
}

/** The reasons quote the original, so they go to standard error, and standard output can be passed on. */
function show(output: Output, result: Anonymized): void {
  output.record({ event: 'anonymized', ...result });
  output.say(result.text ?? '');
  if (result.text === null) output.note(`Withheld: ${result.withheld}`);
  if (result.text === null || result.text.trim() === '') return;
  const lines = result.edits.map(({ original, replacement, attribute, level, budget, reason }) =>
    printable(`  "${original}" -> "${replacement}": ${attribute} at ${level}, where ${budget} is allowed; ${reason}`),
  );
  output.note(
    [`Intent: ${activeIn(result.intents).join(', ')}.${lines.length ? '' : ' Nothing was changed.'}`, ...lines].join(
      '\n',
    ),
  );
}

export async function run(output: Output, text: string | undefined, flags: Flags): Promise<void> {
  const terms = parseSettings(termsSchema, {
    scene: flags.scene,
    limits: flags.limits && parseYaml(flags.limits, () => '--limits').value,
    intents: flags.intent && { [flags.intent]: 1 },
  });
  const texts = await textsIn(text, flags.data);
  let opened: Promise<Engine> | undefined;
  const engine = () => {
    opened ??= openEngine(flags.backend);
    return opened;
  };
  try {
    const means = await openMeans(engine, {
      ...flags,
      llm: llmIn(flags.llm),
      onTransfer: (event) => showTransfer(output, event),
    });
    const results = await anonymizerOf(means, terms)(texts);
    for (const result of results) show(output, result);
    const withheld = results.filter((result) => result.text === null).length;
    if (withheld > 0) throw new CoveyError('failed', `${withheld} of ${results.length} texts were withheld.`);
  } finally {
    await (await opened)?.close();
  }
}
