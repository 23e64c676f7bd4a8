import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { cachePath } from '../../shared/node/asset-folder.js';
import { packagePath } from '../../shared/node/files.js';
import { digestOf } from '../../shared/node/hash.js';
import { byName } from '../../shared/records.js';
import { quietEnvironment, torchPython } from '../bench/python.js';
import { once } from './once.js';

/** Gives the function that masks what `dslim/bert-base-NER` finds in any of these texts. This takes Python. */
export async function entityMasker(given: readonly string[]): Promise<(text: string) => string> {
  // Texts of a length pad little when they are batched.
  const texts = [...new Set(given)].sort((a, b) => a.length - b.length || byName(a, b));
  const input = JSON.stringify(texts);
  const spans = await once<[number, number][][]>(cachePath('entities', `${digestOf(input)}.json`), async () => {
    const script = packagePath('simulations', 'experiments', 'entities.py');
    const running = promisify(execFile)(torchPython(['transformers']), ['-B', script], {
      env: quietEnvironment(),
      maxBuffer: 2 ** 28,
    });
    running.child.stdin?.end(input);
    return JSON.parse((await running).stdout);
  });
  const masked = texts.map((text, i) =>
    spans[i]
      .reduceRight((letters, [start, end]) => letters.toSpliced(start, end - start, '[removed]'), [...text])
      .join(''),
  );
  const byText = new Map(texts.map((text, i) => [text, masked[i]]));
  return (text) => byText.get(text) as string;
}
