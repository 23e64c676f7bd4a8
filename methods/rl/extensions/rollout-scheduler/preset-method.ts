import { defineMethod } from '../../../index.js';
import gspo from '../../gspo.js';
import { schedulerSchema } from './options.js';

/** GSPO with `scheduler` on. Every method that learns from rewards takes that option. */
export default defineMethod({
  ...gspo,
  name: 'rollout-scheduler',
  summary: 'GSPO, with a learned bandit that picks the rollouts to train on.',
  options: gspo.options.extend({ scheduler: schedulerSchema.prefault({}) }),
});
