/** Named byte strings: a folder in Node, and a key prefix in IndexedDB. */
export interface KeyValueStore {
  /** Where a name is stored, for error messages. */
  locate(name: string): string;
  get(name: string): Promise<Uint8Array | undefined>;
  /** Atomic. With `durable`, the write also survives a power cut. */
  put(name: string, bytes: Uint8Array, durable: boolean): Promise<void>;
  list(): Promise<string[]>;
  delete(name: string): Promise<void>;
}
