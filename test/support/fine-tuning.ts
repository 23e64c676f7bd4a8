// Tests against what fine_tuning_oracle.py wrote into a folder: the stored one, or one of a fresh run.

import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { toJsonLines } from '../../datasets/formats/json.js';
import { parseTexts } from '../../datasets/text-records.js';
import { tokenizeRecord } from '../../domains/language/tokenization.js';
import { createDpoLearning } from '../../methods/preference/dpo-loss.js';
import { parseChatTemplate } from '../../models/language/chat-template.js';
import { Tokenizer } from '../../models/language/tokenizer.js';
import { trainSchema } from '../../models/training/settings.js';
import { packagePath } from '../../shared/node/files.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { decodeSafetensors } from '../../shared/tensor/safetensors.js';
import { subtract } from '../../shared/tensor/weights.js';
import { engineOf, fastBackends } from './engines.js';
import { scratch } from './files.js';
import { fixture, pretrained } from './language.js';
import { expectClose } from './tensors.js';

export const STORED_EXPECTATIONS = packagePath('test', 'fixtures', 'fine-tuning');

const readJson = (...path) => JSON.parse(readFileSync(join(...path), 'utf8'));

export const readRecords = (records) => parseTexts({ name: 'a.jsonl', text: toJsonLines(records) }).records;

/** All that tokenizing needs of a model. By default the tokenizer is the tiny Llama's, which spells any bytes. */
export function modelWithTokenizer({ template, stops = [], addedTokens, tokenizer } = {}) {
  const byteLevel = readJson(fixture('llama'), 'tokenizer.json');
  const files = {
    tokenizer: tokenizer ?? { ...byteLevel, added_tokens: addedTokens ?? byteLevel.added_tokens },
    settings: { bos_token: '<s>', eos_token: '</s>', chat_template: template },
  };
  return {
    name: 'tiny',
    tokenizer: new Tokenizer(files, { stops, formatChat: parseChatTemplate(files.settings) }),
    decoder: { architecture: { context: 4096, stops } },
  };
}

export function testTokensLikeTransformers(folder) {
  const { templates, sentencePiece } = readJson(folder, 'tokens.json');

  describe.each(templates)('$name', ({ template, addedTokens, end, cases }) => {
    test.each(cases)("gives a record of $form the tokens of transformers' apply_chat_template", ({ record, turns }) => {
      const model = modelWithTokenizer({ template, addedTokens, stops: [end] });
      expect(tokenizeRecord(model, readRecords([record])[0])).toEqual(turns);
    });
  });

  test.each(sentencePiece.cases)(
    'under SentencePiece, $record has the tokens of the joined text',
    ({ record, tokens }) => {
      const model = modelWithTokenizer({ tokenizer: sentencePiece.tokenizer });
      const [{ prompt, answer }] = tokenizeRecord(model, readRecords([record])[0]);
      expect([...prompt, ...answer]).toEqual(tokens);
      expect(model.tokenizer.decode(prompt)).toBe(`<s> ${record.prompt.normalize('NFKC').trimEnd()}`);
    },
  );
}

async function expectDpoLikeTrl(file, backend) {
  const { tensors: gradients, metadata } = decodeSafetensors(readFileSync(file));
  const { checkpoint, template, beta, records, metrics } = JSON.parse(metadata.case);
  const base = join(scratch(), checkpoint);
  cpSync(fixture(checkpoint), base, { recursive: true });
  if (template) writeFileSync(join(base, 'chat_template.jinja'), template);
  const adapter = await pretrained(fixture(`${checkpoint}-lora`));
  const weights = await adapter.start(new SeededRandom(1));
  const model = await pretrained(base, { lora: adapter.lora });

  const dpo = createDpoLearning({ job: { seed: 1 }, model, options: { beta } });
  const data = { size: records.length, records: readRecords(records) };
  const settings = trainSchema.parse({ optimizer: { name: 'sgd', lr: 1, momentum: 0 } });
  await (await engineOf(backend)).scope(async (compute) => {
    const trained = await dpo.fit(compute, data, { weights, settings, random: new SeededRandom(1) });
    expect(trained.loss).toBeCloseTo(metrics.loss, 4);
    expectClose(subtract(weights, trained.weights), gradients, 1e-4);
    const scores = await dpo.score(compute, weights, data);
    for (const [name, value] of Object.entries(metrics)) expect(scores[name], name).toBeCloseTo(value, 4);
  });
}

export function testDpoLikeTrl(folder, backends = fastBackends) {
  describe.each(backends)('on %s', (backend) => {
    test.each(['explicit', 'implicit', 'conversational'])(
      "DPO has TRL's loss, gradients and rewards for %s pairs",
      (form) => expectDpoLikeTrl(join(folder, `dpo-${form}.safetensors`), backend),
    );
  });
}
