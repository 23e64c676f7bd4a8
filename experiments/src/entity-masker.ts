import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { ensureTorchPython, quietEnvironment } from '../../bench/python.js';
import { cachePath } from '../../shared/node/asset-folder.js';
import { packagePath } from '../../shared/node/files.js';
import { sha256Sync } from '../../shared/node/hash.js';
import { compareNames } from '../../shared/objects.js';
import { readOrCompute } from './json-cache.js';

/** In code points, as Python counts. */
type Span = [start: number, end: number];

function maskSpans(text: string, spans: readonly Span[]): string {
  const codePoints = [...text];
  // From the end, so that a replacement does not shift the spans that are still to come.
  for (const [start, end] of spans.toReversed()) codePoints.splice(start, end - start, '[removed]');
  return codePoints.join('');
}

/**
 * Runs `dslim/bert-base-NER` on the texts, in Python. Returns a function that masks the entities in any one of them.
 */
export async function createEntityMasker(inputTexts: readonly string[]): Promise<(text: string) => string> {
  // Sorted by length, so that batches need little padding.
  const texts = [...new Set(inputTexts)].sort((a, b) => a.length - b.length || compareNames(a, b));
  const input = JSON.stringify(texts);
  const spans = await readOrCompute<Span[][]>(cachePath('entities', `${sha256Sync(input)}.json`), async () => {
    const script = packagePath('experiments', 'src', 'find_entities.py');
    const running = promisify(execFile)(ensureTorchPython(['transformers']), ['-B', script], {
      env: quietEnvironment(),
      maxBuffer: 2 ** 28,
    });
    running.child.stdin?.end(input);
    return JSON.parse((await running).stdout);
  });
  const maskedTexts = new Map(texts.map((text, i) => [text, maskSpans(text, spans[i])]));
  return (text) => maskedTexts.get(text) as string;
}
