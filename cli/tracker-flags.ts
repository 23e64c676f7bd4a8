import type { Command } from 'commander';
import type { TrackerOptions } from '../server/trackers/run-tracking.js';
import { inputError } from '../shared/errors.js';

export interface TrackerFlags {
  tensorboard?: string;
  mlflow?: string;
  mlflowExperiment?: string;
}

export const addTrackerFlags = (command: Command) =>
  command
    .option('--tensorboard <dir>', "write each round's metrics there, as TensorBoard's event files")
    .option('--mlflow <url>', "send each round's metrics to this MLflow tracking server")
    .option('--mlflow-experiment <name>', 'the MLflow experiment that holds the runs');

export function trackerOptions({ tensorboard, mlflow, mlflowExperiment }: TrackerFlags): TrackerOptions | undefined {
  if (mlflowExperiment !== undefined && mlflow === undefined) throw inputError('--mlflow-experiment needs --mlflow.');
  if (tensorboard === undefined && mlflow === undefined) return undefined;
  return { tensorboard, mlflow: mlflow === undefined ? undefined : { url: mlflow, experiment: mlflowExperiment } };
}
