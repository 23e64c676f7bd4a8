import type { Examples } from '../../datasets/encoding.js';
import type { Rows } from '../../datasets/rows.js';
import type { Classifier } from '../../models/classifiers/zoo.js';
import type { Layer } from '../../models/nn/layer.js';

/** The examples of these rows as this model takes them: a text encoder's tokens replace the schema's hashed words. */
export const withModelInputs = (
  examples: Examples,
  rows: Rows,
  { encoder }: Layer & Pick<Classifier, 'encoder'>,
): Examples => (encoder?.text ? { ...examples, ...encoder.text.encode(rows) } : examples);
