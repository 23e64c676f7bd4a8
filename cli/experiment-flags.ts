import { join } from 'node:path';
import { type Command, Option } from 'commander';
import type { BackendName } from '../kernels/backend.js';
import {
  type JobFlags,
  jsonFlag,
  memoryFlag,
  parsePositiveInteger,
  pluginFlag,
  setFlag,
  threadsFlag,
} from './flags.js';
import { addTrackerFlags, type TrackerFlags } from './tracker-flags.js';

export interface ExperimentFlags extends Omit<JobFlags, 'maxSpoolMib'>, TrackerFlags {
  out: string;
  backend: BackendName;
  parallel?: number;
}

/** There is no `auto` back end, since trials that are compared must share one, even across a restart. */
export const addExperimentFlags = (command: Command) =>
  addTrackerFlags(command)
    .option('--out <dir>', 'where trials and results go; the same command resumes', join('runs', 'experiments'))
    .option('--parallel <n>', 'trials at a time (default: one for each core, and one on a GPU)', parsePositiveInteger)
    .addOption(new Option('--backend <name>', 'where to compute').choices(['cpu', 'webgpu']).default('cpu'))
    .addOption(threadsFlag())
    .addOption(memoryFlag())
    .addOption(setFlag())
    .addOption(pluginFlag())
    .addOption(jsonFlag());
