import { defineMethod } from '../../../index.js';
import grpo from '../../grpo.js';
import { sageSchema } from './extension.js';

/** GRPO with `sage` on. Every method that learns from rewards takes that option. */
export default defineMethod({
  ...grpo,
  name: 'sage',
  summary: 'GRPO, with some responses from a search that stops thinking as soon as the model offers to.',
  options: grpo.options.extend({ sage: sageSchema.prefault({}) }),
});
