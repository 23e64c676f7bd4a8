import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { loadTexts } from '../../../datasets/node/load-texts.js';
import type { TextRows } from '../../../datasets/text-records.js';
import type { Language } from '../../../federation/contract.js';
import { writeMergedModel } from '../../../models/language/node/merge.js';
import { openLanguageModel, resolveModelFolder } from '../../../models/language/node/open.js';
import { inputError } from '../../../shared/errors.js';
import type { NodeDomainAdapter } from '../../node/adapter.js';
import { getTextFields } from '../adapter.js';
import { importLanguageInputs, importLanguagePreview } from './inputs.js';
import { answerPrompts, isLanguageModelPath } from './saved-model.js';

const MERGED_FOLDER = 'merged';

export default {
  loadData: (job, source, random, fields) =>
    loadTexts({ ...source, encoding: job.data.encoding }, random, getTextFields(job, fields)),
  importInputs: importLanguageInputs,
  importPreview: importLanguagePreview,
  isSavedModel: isLanguageModelPath,
  takesQueries: false,
  predict: answerPrompts,
  async exportOnnx(modelPath) {
    throw inputError(
      `${modelPath} is a language model, which is already saved as transformers and PEFT load it. To add its adapter into its weights, use --merge.`,
    );
  },
  async exportMerged(modelPath, { out, onTransfer }) {
    const path = out ?? (existsSync(modelPath) ? join(resolveModelFolder(modelPath), MERGED_FOLDER) : MERGED_FOLDER);
    const model = await openLanguageModel(modelPath, onTransfer);
    return { path, bytes: await writeMergedModel(model, path), quantize: model.checkpoint?.manifest.quantized?.type };
  },
} satisfies NodeDomainAdapter<Language, TextRows>;
