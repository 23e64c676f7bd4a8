import { loadTexts } from '../../../datasets/node/load-texts.js';
import type { TextRows } from '../../../datasets/text-records.js';
import type { Language } from '../../../federation/contract.js';
import { inputError } from '../../../shared/errors.js';
import type { NodeDomainAdapter } from '../../node/adapter.js';
import { getTextFields } from '../adapter.js';
import { importLanguageInputs, importLanguagePreview } from './inputs.js';
import { answerPrompts, isLanguageModelPath } from './saved-model.js';

export default {
  loadData: (job, source, random, fields) =>
    loadTexts({ ...source, encoding: job.data.encoding }, random, getTextFields(job, fields)),
  importInputs: importLanguageInputs,
  importPreview: importLanguagePreview,
  isSavedModel: isLanguageModelPath,
  takesQueries: false,
  predict: answerPrompts,
  async exportOnnx(modelPath) {
    throw inputError(`${modelPath} is a language model, which is already saved as transformers and PEFT load it.`);
  },
} satisfies NodeDomainAdapter<Language, TextRows>;
