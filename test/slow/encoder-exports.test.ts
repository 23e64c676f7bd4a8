// Fine-tuned encoders, loaded back into their own libraries, which also tokenise and resize for themselves.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { encode } from 'fast-png';
import { expect, test } from 'vitest';
import { ensureTorchPython, quietEnvironment } from '../../bench/python.js';
import { exportMergedEncoder } from '../../domains/classification/node/encoder-export.js';
import { predictFile } from '../../domains/classification/node/saved-model.js';
import { range } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { sets, simulated } from '../support/cli.js';
import { engineOf } from '../support/engines.js';
import { scratch } from '../support/files.js';
import { petNotes, writeCheckpoint } from '../support/pretrained.js';
import { csvOf } from '../support/tables.js';

function drawPhoto(index) {
  const random = new SeededRandom('photo', index);
  // These leave an even margin. Covey centres a crop in an odd one as timm does, and transformers may be a pixel off.
  const [width, height] = [50 + 5 * index, 50];
  const data = Uint8Array.from(range(width * height * 3), (i) => random.below(100) + (i % 3 === index % 2 ? 150 : 0));
  return encode({ width, height, channels: 3, data });
}

const photoNames = range(6).map((index) => `${index < 3 ? 'a' : 'b'}/${index}.png`);
const photos = scratch(Object.fromEntries(photoNames.map((name, index) => [name, drawPhoto(index)])));
const records = [...petNotes(11, 1), { note: 'A text that is Longer than the limit.', kind: 'pet' }];
const notes = join(scratch({ 'notes.csv': csvOf(records) }), 'notes.csv');

const TEXT = { data: { path: notes, label: 'kind', types: { note: 'text' } }, inputs: records.map(({ note }) => note) };
const IMAGES = { data: { path: photos }, inputs: photoNames.map((name) => join(photos, name)) };
const CASES = [
  { kind: 'bert', ...TEXT, options: { lora: { rank: 2 }, maxTokens: 12 } },
  { kind: 'sentence', ...TEXT, options: { finetune: 'all' } },
  { kind: 'timm', ...IMAGES, options: { imageSize: 32 }, freeze: ['*', '!layer4', '!fc'] },
  { kind: 'dinov2', ...IMAGES, options: { imageSize: 16 } },
];

test('transformers and timm predict as Covey does, from the folders that it exports', async () => {
  const exported = [];
  const expected = [];
  for (const { kind, data, inputs, options, freeze } of CASES) {
    const run = scratch();
    const model = { name: writeCheckpoint(kind), ...options };
    const train = { epochs: 3, optimizer: { name: 'adam', lr: 0.02 }, freeze };
    await simulated(
      run,
      '--out',
      '.',
      '--workers',
      '1',
      ...sets({ rounds: 1, 'clients.count': 1, model, data, train }),
    );
    const { predictions } = await predictFile(await engineOf('cpu'), run, { data: data.path, probabilities: true });
    expected.push(predictions.flatMap(({ probabilities }) => Object.values(probabilities)));
    exported.push([kind, (await exportMergedEncoder(run, {})).path, inputs]);
  }
  const script = packagePath('test', 'slow', 'encoder_exports_oracle.py');
  const output = execFileSync(ensureTorchPython(['transformers', 'timm']), ['-B', script, JSON.stringify(exported)], {
    env: quietEnvironment(),
    stdio: 'pipe',
  });
  expect(JSON.parse(output)).toEqual(expected.map((values) => values.map((value) => expect.closeTo(value, 3))));
});
