import { SettingError } from '../../../shared/settings.js';
import { unknownLayerError } from '../halves.js';
import type { OnnxFile, OnnxNode } from './decode.js';
import { listEnclosingModules } from './module-names.js';

/** These read a value's shape and none of its numbers. */
const SHAPE_OPERATORS = new Set(['Shape', 'Size']);

/** The nodes whose results depend on the examples, and not only on weights or on shapes. */
function listDataNodes({ inputs }: OnnxFile, nodes: readonly OnnxNode[]): OnnxNode[] {
  const data = new Set(inputs.map(({ name }) => name));
  return nodes.filter((node) => {
    if (SHAPE_OPERATORS.has(node.type) || !node.inputs.some((name) => data.has(name))) return false;
    for (const name of node.outputs) if (name) data.add(name);
    return true;
  });
}

/** The name of the value that a module gives: the last of its values that the rest of the model reads. */
export function findCutValue(file: OnnxFile, nodes: readonly OnnxNode[], module: string): string {
  const dataNodes = listDataNodes(file, nodes);
  const isInside = (node: OnnxNode) => listEnclosingModules(node).includes(module);
  const modules = [...new Set(dataNodes.flatMap(listEnclosingModules))];
  if (modules.length === 0)
    throw new SettingError(
      ['model', 'cut'],
      'the file does not say which modules its operators came from. Export it with torch.onnx.export.',
    );
  if (!modules.includes(module)) throw unknownLayerError(module, modules);
  const readOutside = new Set(dataNodes.flatMap((node) => (isInside(node) ? [] : node.inputs)));
  const value = dataNodes
    .filter(isInside)
    .flatMap(({ outputs }) => outputs)
    .findLast((name) => name !== '' && readOutside.has(name));
  if (value === undefined)
    throw new SettingError(['model', 'cut'], `nothing comes after "${module}". Name an earlier layer.`);
  return value;
}
