import { readCsv } from '../../datasets/csv.js';
import type { NamedBytes } from '../../datasets/idx.js';
import type { AnyRows, Dataset } from '../../datasets/rows.js';
import { readTexts } from '../../datasets/texts.js';
import { type Job, tableOptions, trainsLanguage } from '../../methods/job.js';
import { inputError } from '../../shared/errors.js';

async function unzipped({ name, bytes }: NamedBytes): Promise<NamedBytes> {
  if (bytes[0] !== 0x1f || bytes[1] !== 0x8b) return { name, bytes };
  const stream = new Blob([bytes as Uint8Array<ArrayBuffer>]).stream().pipeThrough(new DecompressionStream('gzip'));
  const whole = await new Response(stream).arrayBuffer().catch(() => {
    throw inputError(`${name} is a damaged gzip file.`);
  });
  return { name, bytes: new Uint8Array(whole) };
}

/** A CSV or JSONL file that is in memory, read as the job needs it. */
export async function readBytes(file: NamedBytes, job: Job): Promise<Dataset<AnyRows>> {
  const plain = await unzipped(file);
  return { train: trainsLanguage(job) ? readTexts(plain) : readCsv(plain, tableOptions(job)) };
}
