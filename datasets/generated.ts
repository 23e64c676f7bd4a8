import { z } from 'zod';
import type { SeededRandom } from '../shared/random.js';
import { chainsSchema, generateChains } from './chains.js';
import { cipherSchema, generateCipher } from './cipher.js';

export const generatedSchema = z.discriminatedUnion('name', [cipherSchema, chainsSchema]);

export type Generated = z.output<typeof generatedSchema>;

export const generateTexts = (options: Generated, random: SeededRandom) =>
  options.name === 'cipher' ? generateCipher(options, random) : generateChains(options, random);
