import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { range } from '../../shared/math.js';
import { encodeSafetensors } from '../../shared/tensor/safetensors.js';
import { float32 } from '../../shared/tensor/tensor.js';
import { scratch } from './files.js';

// A model that passes its inputs through, so that a test chooses the predictions that get scored.

/** What scikit-learn makes of some outputs and labels. `sites` has a letter for each row. */
export const ORACLE = JSON.parse(readFileSync(new URL('../fixtures/metrics.json', import.meta.url), 'utf8'));

const listColumns = ({ outputs }) => range(outputs[0].length).map((i) => `x${i}`);

/** Returns the path of a saved linear model whose outputs are the columns x0, x1 and so on. */
export function writeIdentityModel({ outputs, target }) {
  const columns = listColumns({ outputs });
  const width = columns.length;
  const schema = {
    kind: 'table',
    shape: [width],
    classes: target ? [] : range(width).map(String),
    target,
    columns: columns.map((name) => ({ name, type: 'number', mean: 0, deviation: 1, flagged: false })),
    reading: { label: 'y', columns: [...columns, 'y'] },
  };
  const identity = range(width * width).map((i) => Number(i % (width + 1) === 0));
  const metadata = { covey: '1', model: JSON.stringify({ name: 'linear', bias: false }), data: JSON.stringify(schema) };
  const bytes = encodeSafetensors({ weight: float32(identity, [width, width]) }, metadata);
  return join(scratch({ 'model.safetensors': bytes }), 'model.safetensors');
}

/** The rows of one of the oracle's sites, or else all rows. */
export function toCsv({ outputs, labels }, site) {
  const rows = range(labels.length).filter((row) => !site || ORACLE.sites[row] === site);
  const lines = rows.map((row) => [...outputs[row], labels[row]].join());
  return [[...listColumns({ outputs }), 'y'].join(), ...lines].join('\n');
}
