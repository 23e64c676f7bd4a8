import { inputError } from '../../shared/errors.js';

/** Stands for every step that would read data for an external model, or compute with one. */
export function refuseToRun(): never {
  throw inputError(
    'The job has "model: external", so only its sites\' own code can read data or train. Serve it with "covey server" and join with the Python package covey_client, or simulate it with covey_client.simulate(job, sites=...).',
  );
}
