import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { folderStorage } from '../../client/node/state-folder.js';
import { readTree, writeTree } from '../../client/state/checksummed-files.js';
import { RoundStore } from '../../client/state/round-store.js';
import { isMachineFault } from '../../shared/errors.js';
import { float32 } from '../../shared/tensor/tensor.js';
import { encodeTree } from '../../shared/tensor/tree-codec.js';
import { createMemoryClientStorage } from '../../simulations/memory-server.js';
import { scratch } from '../support/files.js';

const ID = `2-${'a'.repeat(32)}`;
const state = { control: float32([1, 2]) };
const residuals = { train: { w: float32([0.5]) } };
const reply = encodeTree({ w: float32([3]) });

async function storeOneRound() {
  const folder = scratch();
  const store = new RoundStore(folderStorage(folder).openStore());
  await store.saveReply(ID, reply, { kept: { state, residuals }, held: Uint32Array.of(7, 8) });
  await store.saveSecAggState(2, 0, { secret: float32([9]) });
  return { folder, store };
}

function flipLastBit(path: string) {
  const bytes = readFileSync(path);
  bytes[bytes.length - 1] ^= 1;
  writeFileSync(path, bytes);
}

describe('a checksummed file', () => {
  const store = createMemoryClientStorage('site').openStore('models');

  test('is refused after a flipped bit in any byte, and after a cut at any length', async () => {
    await writeTree(store, 'shared', state);
    const whole = await store.get('shared');
    expect(await readTree(store, 'shared')).toEqual(state);
    const flipped = (position: number) => whole.with(position, whole[position] ^ (1 << (position % 8)));
    const damaged = [
      ...Array.from({ length: whole.length }, (_, position) => flipped(position)),
      ...Array.from({ length: whole.length }, (_, length) => whole.slice(0, length)),
    ];
    for (const bytes of damaged) {
      await store.put('shared', bytes, true);
      await expect(readTree(store, 'shared')).rejects.toThrow('site/models/shared is damaged');
    }
  });

  test('of a newer format is refused by its number', async () => {
    await writeTree(store, 'shared', state);
    await store.put('shared', (await store.get('shared')).with(7, 3), true);
    await expect(readTree(store, 'shared')).rejects.toThrow('has format 3, from a newer Covey');
  });
});

describe("a client's files of a round", () => {
  test.each([
    [`${ID}.state`, (store) => store.readState(ID)],
    [`${ID}.residuals`, (store) => store.readResiduals(ID)],
    [`${ID}.held`, (store) => store.readHeldVector(ID)],
    ['2-0.sum', (store) => store.readSecAggState(2, 0)],
  ])('a damaged %s stops the client with its path, and is left as it is', async (name, read) => {
    const { folder, store } = await storeOneRound();
    expect(await read(store)).toBeDefined();
    flipLastBit(join(folder, name));
    const readAll = () => readdirSync(folder).map((file) => readFileSync(join(folder, file), 'hex'));
    const before = readAll();

    const error = await read(store).catch((error) => error);

    expect(error.message).toContain(`${join(folder, name)} is damaged`);
    expect(isMachineFault(error)).toBe(true);
    expect(readAll()).toEqual(before);
  });

  test('lost residuals are noticed', async () => {
    const { folder, store } = await storeOneRound();
    const path = join(folder, `${ID}.residuals`);
    rmSync(path);
    await expect(store.readState(ID)).rejects.toThrow(`${path} is missing`);
  });

  test('a damaged reply is not sent again', async () => {
    const { folder, store } = await storeOneRound();
    expect([...(await store.readAnswer(ID)).reply]).toEqual([...reply]);
    flipLastBit(join(folder, `${ID}.reply`));
    expect(await store.readAnswer(ID)).toBeUndefined();
  });

  test('those of release 0.1.0, which have no checksum, still open', async () => {
    const folder = scratch();
    // The bare state has the keys of today's wrapper, and must not be taken for it.
    const bareState = { state, hasResiduals: true };
    writeFileSync(join(folder, `${ID}.state`), encodeTree(bareState));
    writeFileSync(join(folder, `${ID}.residuals`), encodeTree(residuals));
    writeFileSync(join(folder, `${ID}.reply`), reply);
    const store = new RoundStore(folderStorage(folder).openStore());
    expect(await store.readState(ID)).toEqual(bareState);
    expect(await store.readResiduals(ID)).toEqual(residuals);
    expect([...(await store.readAnswer(ID)).reply]).toEqual([...reply]);
  });
});
