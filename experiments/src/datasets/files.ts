/** The files of a prepared dataset: each one's content, by file name. */
export type DatasetFiles = Record<string, Uint8Array | string>;
