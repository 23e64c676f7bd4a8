import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { importEncoder, openEncoder } from '../../models/text/node/open.js';
import { AssetFolder } from '../../shared/node/asset-folder.js';
import { packagePath } from '../../shared/node/files.js';
import { expectLikeOracle } from '../support/encoders.js';
import { scratch } from '../support/files.js';

const folder = packagePath('test', 'fixtures', 'encoder');

test('an ONNX encoder has the vectors of transformers, for empty, foreign and overlong text too', () =>
  expectLikeOracle(folder, join(folder, 'expected.json')));

test('what was encoded once comes from the disk, with no model', async () => {
  const manifest = await importEncoder(folder);
  const first = await openEncoder(manifest, new AssetFolder());
  const later = await openEncoder(manifest, new AssetFolder(scratch()));
  const tokens = await first.tokens('a cached text', 3);
  expect(await later.tokens('a cached text', 3)).toEqual(tokens);
  expect(tokens.shape).toEqual([3, 8]);
  expect(await later.pooled(['a cached text'])).toEqual(await first.pooled(['a cached text']));
  await expect(later.pooled(['another'])).rejects.toThrow('ENOENT');
});

test('a folder with no model, or a damaged one, is refused', async () => {
  await expect(importEncoder(scratch())).rejects.toThrow('has no onnx/model.onnx');
  const damaged = scratch();
  cpSync(folder, damaged, { recursive: true });
  writeFileSync(join(damaged, 'model.onnx'), 'no model');
  await expect(importEncoder(damaged)).rejects.toThrow('is not a text encoder that Covey can run');
});
