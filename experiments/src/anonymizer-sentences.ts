// Scores the anonymizer on labelled sentences: node dist/experiments/src/anonymizer-sentences.js FILE
// A line of the file is a sentence, in which {kind:words} marks a direct identifier. One with no mark is harmless.
import { Command } from 'commander';
import { createAnonymizer } from '../../applications/anonymizer/create-anonymizer.js';
import { DEFAULT_ENTITY_MODEL } from '../../applications/anonymizer/entity-cues.js';
import { runProgram } from '../../cli/run-program.js';
import { openEngine } from '../../kernels/node/open-engine.js';
import { importEntityRecognizer } from '../../models/pretrained/node/import.js';
import { maskEntities } from './anonymizer-rivals.js';
import { type LabelledSentence, listSurvivors, readLabelledSentences } from './labelled-sentences.js';

function formatRow(name: string, sentences: readonly LabelledSentence[], outputs: readonly string[]): string {
  const identifiers = sentences.flatMap((sentence) => sentence.identifiers);
  const survivors = sentences.flatMap((sentence, i) => listSurvivors(sentence, outputs[i]));
  const formatRemoved = (isCounted: (identifier: { kind: string }) => boolean) => {
    const count = identifiers.filter(isCounted).length;
    return `${count - survivors.filter(isCounted).length} of ${count}`;
  };
  const harmless = sentences.flatMap(({ text, identifiers }, i) => (identifiers.length ? [] : [text === outputs[i]]));
  const cells = [
    formatRemoved(() => true),
    formatRemoved(({ kind }) => kind === 'name'),
    `${harmless.filter(Boolean).length} of ${harmless.length}`,
  ];
  return `| ${[name, ...cells].join(' | ')} |`;
}

const program = new Command('anonymizer-sentences')
  .exitOverride()
  .argument('<file>')
  .option('--errors', 'also list the sentences that the default gets wrong')
  .action(async (path: string, flags: { errors?: boolean }) => {
    const sentences = await readLabelledSentences(path);
    const texts = sentences.map(({ text }) => text);
    const engine = await openEngine({ backend: 'cpu', threads: 1 });
    const entities = await importEntityRecognizer(DEFAULT_ENTITY_MODEL);
    const found = await engine.scope(async (compute) => (await entities.load(compute))(texts));
    const anonymize = async (models: { entities?: typeof entities }) =>
      (await createAnonymizer({ engine: async () => engine, ...models }, {})(texts)).map(({ text }) => text ?? '');
    const byDefault = await anonymize({ entities });

    console.log('| | Identifiers removed | Of them, names | Harmless sentences unchanged |\n|---|---|---|---|');
    console.log(
      formatRow(
        'Every entity masked',
        sentences,
        texts.map((text, i) => maskEntities(text, found[i])),
      ),
    );
    console.log(formatRow('`--no-entities`', sentences, await anonymize({})));
    console.log(formatRow('`covey anonymize`', sentences, byDefault));
    await engine.close();
    if (!flags.errors) return;
    for (const [i, sentence] of sentences.entries()) {
      const isHarmless = sentence.identifiers.length === 0;
      const isWrong = isHarmless ? byDefault[i] !== sentence.text : listSurvivors(sentence, byDefault[i]).length > 0;
      if (isWrong) console.log(`\n${sentence.text}\n${byDefault[i]}`);
    }
  });

await runProgram(program, console.error);
