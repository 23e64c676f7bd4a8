import * as z from 'zod';
import type { MappedTensors } from './tensor/tensor.js';

/** A file that never changes, named by its SHA-256. A client fetches it once, and no round sends it again. */
export const assetSchema = z.object({ digest: z.string().regex(/^[0-9a-f]{64}$/), size: z.int().nonnegative() });

export type Asset = z.output<typeof assetSchema>;

/** An asset that a server gives out. With `widenedFrom` it is not stored, but made from those 16-bit weights on demand. */
export type OfferedAsset = Asset & { readonly widenedFrom?: Asset };

/** Where a process keeps assets. */
export interface AssetStore {
  has(asset: Asset): Promise<boolean>;
  read(asset: Asset): Promise<Uint8Array>;
  /** The tensors of a safetensors asset, as references into its file. No values are read. */
  map(asset: Asset): Promise<MappedTensors>;
  /** Downloads an asset, resuming any earlier attempt. Throws unless the result matches its digest. */
  receive(asset: Asset, readFrom: (offset: number) => AsyncIterable<Uint8Array>): Promise<void>;
}

/** The progress of a download or a conversion. */
export interface TransferEvent {
  readonly event: 'transfer';
  readonly what: string;
  readonly doneBytes: number;
  readonly totalBytes: number;
}

export type ProgressListener = (doneBytes: number, totalBytes: number) => void;

export const toProgressListener =
  (what: string, onTransfer?: (event: TransferEvent) => void): ProgressListener =>
  (doneBytes, totalBytes) =>
    onTransfer?.({ event: 'transfer', what, doneBytes, totalBytes });
