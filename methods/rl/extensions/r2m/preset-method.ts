import { defineMethod } from '../../../index.js';
import rloo from '../../rloo.js';
import { r2mSchema } from './options.js';

/** RLOO with `r2m` on. Every method that averages what it learns from rewards takes that option. */
export default defineMethod({
  ...rloo,
  name: 'r2m',
  summary: "RLOO, with rewards from a model that reads the policy's hidden states and adapts in each round.",
  options: rloo.options.extend({ r2m: r2mSchema.prefault({}) }),
});
