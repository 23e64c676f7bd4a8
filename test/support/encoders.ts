import { readFileSync } from 'node:fs';
import { importEncoder, openEncoder } from '../../models/text/node/open.js';
import { AssetFolder } from '../../shared/node/asset-folder.js';
import { takeRows } from '../../shared/tensor/rows.js';
import { float32 } from '../../shared/tensor/tensor.js';
import { expectClose } from './tensors.js';

/** Holds an encoder to the vectors that ranking_oracle.py wrote. */
export async function expectLikeOracle(from, path) {
  const encoder = await openEncoder(await importEncoder(from), new AssetFolder());
  for (const { text, pooled, token } of JSON.parse(readFileSync(path))) {
    const own = { pooled: await encoder.pooled([text]), token: takeRows(await encoder.tokens(text, 4), [1]) };
    expectClose(own, { pooled: float32(pooled, [1, encoder.width]), token: float32(token, [1, encoder.width]) }, 1e-5);
  }
}
