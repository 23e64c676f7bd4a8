import { join } from 'node:path';
import { readAllText } from '../../../datasets/formats/text-stream.js';
import { openFile } from '../../../datasets/node/files.js';

/** The files of a prepared dataset: each one's content, by file name. */
export type DatasetFiles = Record<string, Uint8Array | string>;

/** Reads a text file, which may be gzipped. */
export async function readText(...path: string[]): Promise<string> {
  return readAllText(await openFile(join(...path)));
}
