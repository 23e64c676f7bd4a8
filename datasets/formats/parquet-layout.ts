import { parquetMetadataAsync, parquetSchema } from 'hyparquet';
import * as z from 'zod';
import type { RandomAccessFile } from './parquet.js';

export interface ParquetLayout {
  readonly names: readonly string[];
  /** Whether any column holds bytes that are not marked as text. */
  readonly hasBinary: boolean;
  /** By column, the class that each number stands for. */
  readonly classNames: ReadonlyMap<string, readonly string[]>;
}

/** What Hugging Face's `datasets` library stores under the key `huggingface`. */
const huggingFaceSchema = z.object({ info: z.object({ features: z.record(z.string(), z.unknown()) }) });
const classLabelSchema = z.object({ names: z.array(z.string()) });

/** Reads a Parquet file's index. A damaged one has no columns, and is left for the reader of its rows to report. */
export async function readParquetLayout(file: RandomAccessFile): Promise<ParquetLayout> {
  try {
    const metadata = await parquetMetadataAsync(file);
    const names = parquetSchema(metadata).children.map(({ element }) => element.name);
    const hasBinary = metadata.schema.some(
      ({ type, converted_type, logical_type }) => type === 'BYTE_ARRAY' && !converted_type && !logical_type,
    );
    const json = metadata.key_value_metadata?.find(({ key }) => key === 'huggingface')?.value ?? '{}';
    const features = huggingFaceSchema.safeParse(JSON.parse(json)).data?.info.features ?? {};
    const classNames = new Map<string, string[]>();
    for (const name of names) {
      const { data } = classLabelSchema.safeParse(features[name]);
      if (data) classNames.set(name, data.names);
    }
    return { names, hasBinary, classNames };
  } catch {
    return { names: [], hasBinary: false, classNames: new Map() };
  }
}
