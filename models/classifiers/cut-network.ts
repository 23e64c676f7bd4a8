// The halves of a stored network that marks a cut.
import { inputError } from '../../shared/errors.js';
import { pickBy } from '../../shared/objects.js';
import { countElements } from '../../shared/tensor/tensor.js';
import { getModuleName, type Layer } from '../nn/layer.js';
import type { ExtractorAndHead } from './halves.js';
import { networkToLayer, type StoredGraph, type TracedNetwork } from './traced-network.js';

type Steps = StoredGraph['steps'];

/** The positions of `roots` and of all that they are computed from, in order. */
function listAncestors(steps: Steps, roots: readonly number[]): number[] {
  const positions = new Set(roots);
  for (const position of positions) for (const operand of steps[position]?.of ?? []) positions.add(operand);
  return [...positions].filter((position) => position in steps).sort((a, b) => a - b);
}

const listTensorsBefore = (steps: Steps, root: number) =>
  listAncestors(steps, [root]).flatMap((position) => (steps[position].op === 'tensor' ? steps[position].name : []));

/** Leaves out the steps that neither the output nor an update needs. */
function prune({ steps, output, updates }: StoredGraph): StoredGraph {
  const kept = listAncestors(steps, [output, ...Object.values(updates)]);
  const newPositions = new Map(kept.map((position, i) => [position, i]));
  const move = (position: number) => newPositions.get(position) ?? kept.length;
  return {
    steps: kept.map((position) => ({ ...steps[position], of: steps[position].of.map(move) })),
    output: move(output),
    updates: Object.fromEntries(Object.entries(updates).map(([name, position]) => [name, move(position)])),
  };
}

/** A layer that lists its tensors and cannot run. */
const tensorsOnly = (tensors: Layer['tensors'], reason: string): Layer => ({
  tensors,
  forward() {
    throw inputError(`model.cut: ${reason}.`);
  },
});

/** `layer` is the whole network. Gives nothing if the network marks no cut. */
export function cutNetwork(network: TracedNetwork, layer: Layer): ExtractorAndHead | undefined {
  const { training, inference } = network;
  if (!training.cut || !inference.cut) return undefined;
  const getCut = (graph: StoredGraph) => graph.cut?.step as number;
  const readFeatures = (graph: StoredGraph) => graph.steps.with(getCut(graph), { op: 'input', of: [] });

  const before = new Set([training, inference].flatMap((graph) => listTensorsBefore(graph.steps, getCut(graph))));
  const after = new Set([training, inference].flatMap((graph) => listTensorsBefore(readFeatures(graph), graph.output)));
  // No output reads a BatchNorm's counter, which goes with the rest of its module.
  const modulesBefore = new Set([...before].map(getModuleName));
  const isInExtractor = (name: string) =>
    before.has(name) || (!after.has(name) && modulesBefore.has(getModuleName(name)));
  const pickExtractor = <T>(byName: Readonly<Record<string, T>>) => pickBy(byName, (_, name) => isInExtractor(name));
  const pickHead = <T>(byName: Readonly<Record<string, T>>) => pickBy(byName, (_, name) => !isInExtractor(name));

  const { shape } = inference.cut;
  const readsExamples = (graph: StoredGraph) =>
    listAncestors(readFeatures(graph), [graph.output]).some((position) => graph.steps[position].op === 'input');
  const sharedTensor = [...after].find((name) => before.has(name));
  const whyInseparable = [
    [training, inference].some(readsExamples) && 'a skip connection or a mask goes round that layer',
    sharedTensor && `both halves use "${sharedTensor}"`,
    !shape && "that layer's output does not have the batch as its first axis",
  ].find((reason) => typeof reason === 'string');
  const width = countElements(shape ?? []);
  if (whyInseparable || !shape) {
    const [extractor, head] = [pickExtractor, pickHead].map((pickHalf) =>
      tensorsOnly(pickHalf(layer.tensors), String(whyInseparable)),
    );
    return { extractor, head, width, whyInseparable };
  }

  const toExtractor = (graph: StoredGraph) =>
    prune({
      steps: [...graph.steps, { op: 'reshape', of: [getCut(graph)], shape: [{ batch: 1 }, width] }],
      output: graph.steps.length,
      updates: pickExtractor(graph.updates),
    });
  const toHead = (graph: StoredGraph) =>
    prune({ steps: readFeatures(graph), output: graph.output, updates: pickHead(graph.updates) });
  const extractor = networkToLayer({
    ...network,
    outputs: width,
    tensors: pickExtractor(network.tensors),
    training: toExtractor(training),
    inference: toExtractor(inference),
  });
  const head = networkToLayer({
    ...network,
    input: shape,
    tensors: pickHead(network.tensors),
    training: toHead(training),
    inference: toHead(inference),
  });
  return { extractor: reshapingInput(extractor, network.input), head: reshapingInput(head, shape), width };
}

const reshapingInput = (layer: Layer, shape: readonly number[]): Layer => ({
  tensors: layer.tensors,
  forward: (x, pass) => layer.forward(x.reshape([x.shape[0], ...shape]), pass),
});
