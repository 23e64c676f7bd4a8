// What `covey init` writes for prompts with answers, chats, running text or preferences.

import { inMemoryFile, type NamedBytes } from '../datasets/data-file.js';
import { HashingOpener } from '../datasets/node/files.js';
import { findSplitFiles, loadTexts } from '../datasets/node/load-texts.js';
import { readTexts, type TextRecord } from '../datasets/text-records.js';
import { FieldReader } from '../datasets/texts/field-reader.js';
import { readFirstRecord } from '../datasets/texts/record-files.js';
import { hasTrainedTurn, isLanguageRecord, toMessages } from '../datasets/texts/record-forms.js';
import type { Job } from '../federation/job.js';
import { inputError } from '../shared/errors.js';
import { formatNameList, pluralize } from '../shared/format.js';
import { isRecord } from '../shared/objects.js';
import { SeededRandom } from '../shared/random/seeded.js';

/** Small enough for a first run on any laptop. */
const MODEL = 'HuggingFaceTB/SmolLM2-135M-Instruct';
const BATCH_SIZE = 4;
const MAX_CLIENTS = 3;
const MIN_RECORDS_PER_CLIENT = 10;
/** With more data than this, a round is a fixed number of steps, and the evaluation takes a sample. */
const MAX_STEPS = 10;
const MAX_TEST_ROWS = 64;

const COMMENTS = {
  model: 'Or another name on the Hugging Face Hub, or a folder. Only the LoRA adapter travels in a round.',
  'data.testRows': 'The held-out records that each evaluation scores.',
  'train.steps': 'For a whole pass over the data in each round, remove this.',
};

/** A file that cannot be read so gives nothing here, and is left to the readers of tables and images, which say what is wrong. */
async function peekFirstRecord(source: string | NamedBytes, encoding?: string) {
  try {
    if (typeof source !== 'string') return await readFirstRecord(inMemoryFile(source));
    return await readFirstRecord(await new HashingOpener(encoding).peek((await findSplitFiles(source)).train));
  } catch {
    return undefined;
  }
}

/** DPO if every record is a preference, and otherwise supervised training. */
function chooseMethod(records: readonly TextRecord[]) {
  const unanswered = records.find((record) => !hasTrainedTurn(record));
  if (unanswered) {
    const roles = formatNameList([...new Set(toMessages(unanswered.prompt ?? '').map(({ role }) => `"${role}"`))]);
    throw inputError(
      `${unanswered.where}: it has no answer to learn. A chat needs a turn of the "assistant", and this has only ${roles}.`,
    );
  }
  const pairCount = records.filter(({ rejected }) => rejected !== undefined).length;
  if (pairCount === records.length) return { method: 'dpo', lr: 5e-5, purpose: 'DPO', notes: [] };
  const note = `There is a rejected answer in only ${pluralize(pairCount, 'record')}, so such answers are not used.`;
  return { method: 'fedavg', lr: 3e-4, purpose: 'supervised fine-tuning', notes: pairCount > 0 ? [note] : [] };
}

/** Suggests a LoRA job, if the data is for a language model and the user has named no label. */
export async function suggestLanguageJob({ data }: Job, source: string | NamedBytes) {
  if (data.label !== undefined) return undefined;
  const first = await peekFirstRecord(source, data.encoding);
  if (!isRecord(first) || !isLanguageRecord(new FieldReader(first))) return undefined;
  const { train, test } =
    typeof source === 'string'
      ? await loadTexts({ path: source, encoding: data.encoding }, new SeededRandom())
      : { train: await readTexts(inMemoryFile(source)), test: undefined };
  const { method, lr, purpose, notes } = chooseMethod([...train.records, ...(test?.records ?? [])]);

  const size = train.records.length;
  const testSize = test?.records.length ?? size * data.testFraction;
  const trainSize = test ? size : size - testSize;
  const clientCount = Math.max(1, Math.min(MAX_CLIENTS, Math.floor(trainSize / MIN_RECORDS_PER_CLIENT)));
  return {
    summary: `${pluralize(size, 'record')}, for ${purpose} of a language model.`,
    notes: [
      ...(train.warnings ?? []),
      ...notes,
      `The first run downloads ${MODEL}, 270 MB.`,
      'To predict one field of these records as a class instead, run this again with --label.',
    ],
    comments: COMMENTS,
    keys: {
      data: { path: data.path, testRows: testSize > MAX_TEST_ROWS ? MAX_TEST_ROWS : undefined },
      clients: { count: clientCount },
      rounds: 5,
      method,
      model: { name: MODEL, lora: { rank: 8, alpha: 16, targets: 'all-linear' } },
      train: {
        steps: trainSize / clientCount > MAX_STEPS * BATCH_SIZE ? MAX_STEPS : undefined,
        batchSize: BATCH_SIZE,
        clipNorm: 1,
        optimizer: { name: 'adamw', lr },
        lrSchedule: 'cosine',
      },
    },
  };
}
