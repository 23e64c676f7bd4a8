// Apart from json.ts, so that a reader of whole texts does not load the streaming parser.
import { getErrorMessage, inputError } from '../../shared/errors.js';

export const invalidJsonError = (where: string, error: unknown) =>
  inputError(`${where}: this is not valid JSON (${getErrorMessage(error).replace(/\s+/g, ' ').slice(0, 200)}).`);

export function parseJson(text: string, where: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw invalidJsonError(where, error);
  }
}
