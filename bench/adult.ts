import { join } from 'node:path';
import { readMaybeGzipped } from '../datasets/node/files.js';
import { inputError } from '../shared/errors.js';
import { writeFiles } from '../shared/node/files.js';

const HEADER =
  'age,workclass,fnlwgt,education,education-num,marital-status,occupation,relationship,race,sex,capital-gain,capital-loss,hours-per-week,native-country,income';

/** Writes Adult's published files, which have no header, into `folder` as train.csv and test.csv. */
export async function writeAdult(folder: string): Promise<void> {
  const source = process.env.ADULT ?? join('data', 'adult');
  for (const split of ['train', 'test']) {
    const path = join(source, `adult-${split}.csv.gz`);
    const { bytes } = await readMaybeGzipped(path).catch(() => {
      throw inputError(
        `Cannot read ${path}. Set ADULT to the folder that has adult-train.csv.gz and adult-test.csv.gz.`,
      );
    });
    // The test labels end in a full stop.
    const rows = new TextDecoder().decode(bytes).replaceAll(', ', ',').replace(/\.$/gm, '');
    await writeFiles(folder, { [`${split}.csv`]: `${HEADER}\n${rows}` });
  }
}
