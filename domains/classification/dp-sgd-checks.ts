import type { StoredGraph } from '../../models/classifiers/traced-network.js';
import type { Classifier } from '../../models/classifiers/zoo.js';
import { SettingError } from '../../shared/settings.js';

/** DP-SGD adds up a step's clipped gradients in variables whose names begin with this. */
export const CLIPPED_SUM_PREFIX = 'clippedSum.';

/** An index that is out of range fails the task, which a graph could arrange to happen for one record only. */
function indexesByData({ steps }: StoredGraph): boolean {
  const readsData: boolean[] = [];
  for (const { op, of } of steps) readsData.push(op === 'input' || of.some((operand) => readsData[operand]));
  return steps.some(({ op, of }) => op === 'gather' && readsData[of[1]]);
}

/**
 * Throws if something other than clipped gradients could carry the data into the model's weights. `isFromServer` says
 * that the job supplies the model's graph, which may then be made to do just that.
 */
export function checkDpSgdModel({ options, tensors }: Classifier, isFromServer: boolean): void {
  const refuse = (problem: string) => new SettingError(['model'], problem);
  const graph = 'network' in options ? options.network?.training : undefined;
  const names = Object.keys(tensors);
  if (graph && isFromServer && indexesByData(graph))
    throw refuse('it looks up rows of a table by the data, as an embedding does, which DP-SGD does not cover.');
  if (graph && isFromServer && Object.keys(graph.updates).length > 0)
    throw refuse('it changes its own tensors while it trains, which DP-SGD does not cover.');
  if (names.some((name) => name.startsWith(CLIPPED_SUM_PREFIX)))
    throw refuse(`DP-SGD needs the names that begin with "${CLIPPED_SUM_PREFIX}". Rename those tensors.`);
}
