import { type Entry, fromBufferPromise } from 'yauzl';
import { inputError } from '../../shared/errors.js';
import { total } from '../../shared/math.js';
import { checkSize, type DataFile, type NamedBytes } from '../data-file.js';

/** The most that DEFLATE can shrink anything by. */
const MAX_COMPRESSION_RATIO = 1032;

/** The `.npy` files in an `.npz` file, by their arrays' names. Each is unpacked only as far as it is read. */
export async function openNpz({ name, bytes }: NamedBytes): Promise<Map<string, DataFile>> {
  const throwDamaged = (): never => {
    throw inputError(`${name} is a damaged zip file, or is cut short.`);
  };
  const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  // Decoding would also refuse names that are unsafe as paths, and these never become paths.
  const zip = await fromBufferPromise(buffer, { decodeStrings: false }).catch(throwDamaged);
  const entries: Entry[] = [];
  try {
    for await (const entry of zip.eachEntry()) entries.push(entry);
  } catch {
    throwDamaged();
  }
  const size = total(entries.map((entry) => entry.uncompressedSize));
  checkSize(size, `By its index, ${name}`);
  if (size > MAX_COMPRESSION_RATIO * bytes.length) throwDamaged();

  const arrays = new Map<string, DataFile>();
  for (const entry of entries) {
    const arrayName = /^(.*)\.npy$/s.exec(String(entry.fileName))?.[1];
    if (arrayName === undefined) continue;
    arrays.set(arrayName, {
      name: `${name}, array "${arrayName}"`,
      async *chunks() {
        try {
          // It fails as soon as an entry passes the size in the index.
          yield* await zip.openReadStreamPromise(entry);
        } catch {
          throwDamaged();
        }
      },
    });
  }
  if (arrays.size === 0) throw inputError(`${name} is a zip file with no NumPy arrays. Unpack it.`);
  return arrays;
}
