import type { Job } from '../federation/job.js';
import { listEncoders } from './classification/encoder-assets.js';
import { getJobAdapter } from './index.js';

/** Whether one of the job's steps can take long, as those of a pretrained encoder can, unlike other classifiers'. */
export const hasLongSteps = (job: Job) => getJobAdapter(job).hasLongSteps || listEncoders(job).length > 0;
