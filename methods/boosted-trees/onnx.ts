import { type FeatureSpec, type OnnxModelBuilder, range } from '../index.js';
import { countCategories } from './columns.js';
import { type Ensemble, isInSet, LEAF, NO_SET } from './ensemble.js';

interface OnnxNode {
  readonly tree: number;
  readonly id: number;
  readonly mode: 'LEAF' | 'BRANCH_LT' | 'BRANCH_EQ';
  readonly column: number;
  readonly value: number;
  readonly missingIsTrue: number;
  ifTrue: number;
  ifFalse: number;
}

/**
 * One tree's nodes, with the root first. The operator cannot test for a set, so a split on categories is a chain of tests for
 * equality, each of which leads to the same left child.
 */
function listTreeNodes(ensemble: Ensemble, features: readonly FeatureSpec[], tree: number): OnnxNode[] {
  const { roots, column, left, missingLeft, value, categoryStart, categorySets } = ensemble;
  const nodes: OnnxNode[] = [];
  function add(source: number, mode: OnnxNode['mode'], nodeValue: number): OnnxNode {
    const fields = { column: Math.max(0, column[source]), missingIsTrue: missingLeft[source], ifTrue: 0, ifFalse: 0 };
    nodes.push({ tree, id: nodes.length, mode, value: nodeValue, ...fields });
    return nodes[nodes.length - 1];
  }
  function addSubtree(source: number): number {
    if (column[source] === LEAF) return add(source, 'LEAF', value[source]).id;
    const tests =
      categoryStart[source] === NO_SET
        ? [add(source, 'BRANCH_LT', value[source])]
        : range(countCategories(features[column[source]]))
            .filter((category) => isInSet(categorySets, categoryStart[source], category))
            .map((category) => add(source, 'BRANCH_EQ', category));
    const rightChild = addSubtree(left[source] + 1);
    const leftChild = addSubtree(left[source]);
    for (const [i, test] of tests.entries()) {
      test.ifTrue = leftChild;
      test.ifFalse = tests[i + 1]?.id ?? rightChild;
    }
    return tests[0].id;
  }
  addSubtree(roots[tree]);
  return nodes;
}

/** Adds the ensemble as one `TreeEnsembleRegressor`. The outputs before `firstOutput` are 0. */
export function addTreeEnsemble(
  onnx: OnnxModelBuilder,
  input: string,
  ensemble: Ensemble,
  { features, firstOutput }: { features: readonly FeatureSpec[]; firstOutput: number },
): string {
  const { base, roots } = ensemble;
  const nodes = range(roots.length).flatMap((tree) => listTreeNodes(ensemble, features, tree));
  const leaves = nodes.filter(({ mode }) => mode === 'LEAF');
  return onnx.unsharedNode('ai.onnx.ml.TreeEnsembleRegressor', [input], {
    n_targets: firstOutput + base.length,
    base_values: { floats: [...range(firstOutput).fill(0), ...base] },
    nodes_treeids: nodes.map(({ tree }) => tree),
    nodes_nodeids: nodes.map(({ id }) => id),
    nodes_modes: nodes.map(({ mode }) => mode),
    nodes_featureids: nodes.map(({ column }) => column),
    nodes_values: { floats: nodes.map(({ value }) => value) },
    nodes_truenodeids: nodes.map(({ ifTrue }) => ifTrue),
    nodes_falsenodeids: nodes.map(({ ifFalse }) => ifFalse),
    nodes_missing_value_tracks_true: nodes.map(({ missingIsTrue }) => missingIsTrue),
    target_treeids: leaves.map(({ tree }) => tree),
    target_nodeids: leaves.map(({ id }) => id),
    target_ids: leaves.map(({ tree }) => firstOutput + (tree % base.length)),
    target_weights: { floats: leaves.map(({ value }) => value) },
  });
}
