import {
  type ExternalSchema,
  externalSchema,
  findNameProblem,
  findTensorMismatch,
} from '../../models/external/model.js';
import type { TensorSpecs } from '../../shared/tensor/tensor.js';
import type { Run } from '../run/run.js';
import { StatusError } from '../transport/status-error.js';

function parseTensors(descriptionJson: string) {
  try {
    const description = JSON.parse(descriptionJson);
    // The names are taken as they were sent, since parsing drops "__proto__".
    return { tensors: externalSchema.parse(description).tensors, names: Object.keys(description.tensors) };
  } catch {
    throw new StatusError(
      'INVALID_ARGUMENT',
      'The job has "model: external", so a site must describe the tensors of its own model. Join with the Python package covey_client.',
    );
  }
}

/** Throws unless a joining site has the tensors of the run's external model or, until there is one, those of the other sites. */
export function checkTensors({ schema, roster }: Run, descriptionJson: string, clients: string[]): TensorSpecs {
  const { tensors, names } = parseTensors(descriptionJson);
  const nameProblem = findNameProblem(names);
  if (nameProblem) throw new StatusError('INVALID_ARGUMENT', `This site's model cannot be used: ${nameProblem}.`);
  // A site that joins again with another model does not count against itself.
  const other = schema ? undefined : roster.sessions.find((session) => !clients.includes(session.clients[0]));
  const expected = (schema as ExternalSchema | undefined)?.tensors ?? other?.tensors;
  const mismatch = expected && findTensorMismatch(tensors, expected);
  if (!mismatch) return tensors;
  const owner = other ? `that of ${other.clients[0]}, which joined first` : "the run's";
  throw new StatusError('INVALID_ARGUMENT', `This site's model does not fit ${owner}: ${mismatch}.`);
}
