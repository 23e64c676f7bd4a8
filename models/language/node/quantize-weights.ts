import type { Asset, ProgressListener } from '../../../shared/assets.js';
import type { AssetFolder } from '../../../shared/node/asset-folder.js';
import { readRange } from '../../../shared/node/files.js';
import {
  listStoredTensors,
  readPieces,
  type StoredTensor,
  WEIGHTS_ALIGNMENT,
} from '../../../shared/node/weights-file.js';
import { QUANTIZATION_BLOCK, type QuantizedType } from '../../../shared/tensor/compact.js';
import { listQuantizedEntries } from '../../../shared/tensor/mapped-safetensors.js';
import { quantize } from '../../../shared/tensor/quantize.js';
import { transposeMatrix } from '../../../shared/tensor/rows.js';
import { decodeTensor, type EntrySpec, encodeEntries } from '../../../shared/tensor/safetensors.js';
import { asBytes } from '../../../shared/tensor/tensor.js';
import type { Architecture } from '../architecture.js';
import { createDecoder } from '../decoder.js';

/** Raise this when the same weights would give another file. */
export const QUANTIZER_VERSION = 1;

interface Conversion {
  readonly entries: readonly EntrySpec[];
  chunks(): AsyncIterable<Uint8Array>;
}

async function* readValues(tensor: StoredTensor, transpose: boolean): AsyncGenerator<Float32Array> {
  if (transpose) {
    const matrix = decodeTensor(tensor, await readRange(tensor.path, tensor.start, tensor.end));
    yield transposeMatrix(matrix).data as Float32Array;
  } else {
    for await (const { values } of readPieces(tensor)) yield values;
  }
}

/** A tensor that has no `type`, or whose rows are not whole blocks, keeps its values. */
function planConversion(tensor: StoredTensor, type: QuantizedType | undefined, transpose: boolean): Conversion {
  const shape = transpose ? tensor.shape.toReversed() : tensor.shape;
  if (type && shape[1] % QUANTIZATION_BLOCK === 0) {
    return {
      entries: listQuantizedEntries(tensor.name, shape, type),
      async *chunks() {
        const allScales = [];
        for await (const values of readValues(tensor, transpose)) {
          const { codes, scales } = quantize(values, type);
          allScales.push(asBytes(scales));
          yield codes;
        }
        yield* allScales;
      },
    };
  }
  return {
    entries: [transpose ? { name: tensor.name, dtype: 'F32', shape } : tensor],
    async *chunks() {
      if (transpose) for await (const values of readValues(tensor, true)) yield asBytes(values);
      else for await (const { bytes } of readPieces(tensor)) yield bytes;
    },
  };
}

/**
 * Streams a converted checkpoint's weights into a quantised asset. Blocks must run along a projection's inputs, so GPT-2's
 * projections are transposed. The output layer, which a tied model also embeds with, gets 8 bits whatever `type` is: it
 * loses the most from fewer.
 */
export async function quantizeWeights(
  assets: AssetFolder,
  source: Asset,
  {
    architecture,
    type,
    onProgress,
  }: { architecture: Architecture; type: QuantizedType; onProgress?: ProgressListener },
): Promise<Asset> {
  const { tables, projections } = createDecoder(architecture);
  const conversions = (await listStoredTensors(assets.filePath(source))).map((tensor) => {
    if (projections.some((module) => tensor.name === `${module}.weight`))
      return planConversion(tensor, type, architecture.inputsFirst === true);
    if (tensor.name === tables.output && !architecture.rewards) return planConversion(tensor, 'int8', false);
    return planConversion(tensor, tensor.name === tables.embedding ? type : undefined, false);
  });
  const entries = conversions.flatMap((conversion) => conversion.entries);
  const { header, dataBytes } = encodeEntries(entries, { covey: '1' }, WEIGHTS_ALIGNMENT);

  async function* chunks() {
    yield header;
    let doneBytes = 0;
    for (const conversion of conversions) {
      for await (const chunk of conversion.chunks()) {
        doneBytes += chunk.length;
        yield chunk;
      }
      onProgress?.(doneBytes, dataBytes);
    }
  }
  return assets.add(chunks());
}
