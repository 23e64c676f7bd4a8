import { defineMethod } from '../../../index.js';
import grpo from '../../grpo.js';
import { haDwSchema } from './extension.js';

/** GRPO with `haDw` on. Every method that learns from rewards takes that option. */
export default defineMethod({
  ...grpo,
  name: 'ha-dw',
  summary: 'GRPO, with each advantage weighed by how hard its prompt is for the model now.',
  options: grpo.options.extend({ haDw: haDwSchema.prefault({}) }),
});
