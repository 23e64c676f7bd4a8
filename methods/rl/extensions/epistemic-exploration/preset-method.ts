import { defineMethod } from '../../../index.js';
import grpo from '../../grpo.js';
import { exploreSchema } from './extension.js';

/** GRPO with `explore` on. Every method that learns from rewards takes that option. */
export default defineMethod({
  ...grpo,
  name: 'epistemic-exploration',
  summary: 'GRPO, with rollouts spent on the prompts and clients that are uncertain or learnable.',
  options: grpo.options.extend({ explore: exploreSchema.prefault({}) }),
});
