// A network has no loops, so a recurrent layer is unrolled over its sequence.
//
// Each gate has a product of its own, so that all of a step's values have one shape. ONNX Runtime plans its buffers by searching
// the free ones for a value's shape (`FindReusableTensor`), and a search that fails at every step takes quadratic time in all.

import { clamp, concat } from '../../../../kernels/graph/functions.js';
import type { Tensor } from '../../../../kernels/graph/tensor.js';
import { range } from '../../../../shared/math.js';
import type { Operator, OperatorCall, Operators } from './operator-call.js';
import { axisLength } from './shapes.js';

type Activation = (x: Tensor) => Tensor;

/** One direction of a layer. Its gates stand side by side, each `[batch, hidden]`. */
interface Direction {
  readonly activations: readonly Activation[];
  /** `[3 x hidden]` */
  readonly peepholes?: Tensor;
  /** What the hidden state adds to a gate, without its bias. */
  recur(hidden: Tensor, gate: number): Tensor;
  /** The recurrent bias of a GRU's candidate. Those of all other gates are in their inputs. */
  readonly candidateBias?: Tensor;
}

interface Cell {
  readonly gateCount: number;
  readonly stateCount: number;
  readonly defaultActivations: readonly string[];
  /** The next state, with the hidden state first. `inputs` are what the sequence adds to each gate. */
  step(inputs: Tensor[], state: Tensor[], direction: Direction, call: OperatorCall): Tensor[];
}

const MAX_SEQUENCE_LENGTH = 4096;

const activationsByName = new Map<string, Activation>([
  ['Relu', (x) => x.relu()],
  ['Sigmoid', (x) => x.sigmoid()],
  ['Tanh', (x) => x.tanh()],
]);

const rnn: Cell = {
  gateCount: 1,
  stateCount: 1,
  defaultActivations: ['Tanh'],
  step: ([input], [hidden], { activations: [f], recur }) => [f(input.add(recur(hidden, 0)))],
};

const gru: Cell = {
  gateCount: 3,
  stateCount: 1,
  defaultActivations: ['Sigmoid', 'Tanh'],
  step(inputs, [hidden], { activations: [f, g], recur, candidateBias }, call) {
    const [update, reset] = range(2).map((gate) => f(inputs[gate].add(recur(hidden, gate))));
    const recurWithBias = (x: Tensor) => (candidateBias ? recur(x, 2).add(candidateBias) : recur(x, 2));
    // PyTorch applies the reset gate after the matrix.
    const recurrent = call.number('linear_before_reset', 0)
      ? reset.mul(recurWithBias(hidden))
      : recurWithBias(reset.mul(hidden));
    const candidate = g(inputs[2].add(recurrent));
    return [candidate.add(update.mul(hidden.sub(candidate)))];
  },
};

const lstm: Cell = {
  gateCount: 4,
  stateCount: 2,
  defaultActivations: ['Sigmoid', 'Tanh', 'Tanh'],
  step(inputs, [hidden, cell], { activations: [f, g, h], peepholes, recur }, call) {
    // ONNX orders the gates: input, output, forget, candidate.
    const gates = inputs.map((input, gate) => input.add(recur(hidden, gate)));
    const open = (gate: number, seen: Tensor) =>
      f(peepholes ? gates[gate].add(splitEvenly(peepholes, 3)[gate].mul(seen)) : gates[gate]);
    const input = open(0, cell);
    const forget = call.number('input_forget', 0) ? input.neg().add(1) : open(2, cell);
    const nextCell = forget.mul(cell).add(input.mul(g(gates[3])));
    return [open(1, nextCell).mul(h(nextCell)), nextCell];
  },
};

/** Cuts an axis into `count` equal parts. */
function splitEvenly(x: Tensor, count: number, axis = -1): Tensor[] {
  const width = axisLength(x, axis) / count;
  if (!Number.isInteger(width)) throw new RangeError(`its weights do not divide into ${count} parts`);
  return count === 1 ? [x] : range(count).map((part) => x.slice(axis, part * width, (part + 1) * width));
}

const select = (x: Tensor, index: number) => x.slice(0, index, index + 1).reshape(x.shape.slice(1));

const stack = (parts: readonly Tensor[], axis: number) =>
  concat(
    parts.map((part) => part.reshape(part.shape.toSpliced(axis, 0, 1))),
    axis,
  );

/** For each direction, whether it runs from the end of the sequence. */
function parseDirections(call: OperatorCall): boolean[] {
  const direction = call.choice('direction', ['forward', 'reverse', 'bidirectional']);
  return direction === 'bidirectional' ? [false, true] : [direction === 'reverse'];
}

function parseActivations({ defaultActivations }: Cell, direction: number, call: OperatorCall): Activation[] {
  const names = call.texts('activations', []);
  return defaultActivations.map((fallback, i) => {
    const name = names[direction * defaultActivations.length + i] ?? fallback;
    const activation = activationsByName.get(name);
    if (!activation) throw new RangeError(`the activation "${name}" is not supported`);
    // The limit is for gates. The third activation is an LSTM's output, which ONNX Runtime leaves unclipped.
    if (!call.has('clip') || i === 2) return activation;
    return (x) => activation(clamp(x, -call.number('clip'), call.number('clip')));
  });
}

const unroll =
  (cell: Cell): Operator =>
  ([sequence, inputWeights, recurrentWeights, biases, lengths, initialHidden, initialCell, peepholes], call) => {
    const batchFirst = call.number('layout', 0) !== 0;
    const swapLayout = (x: Tensor) => (batchFirst ? x.transpose([1, 0, 2]) : x);
    const x = swapLayout(sequence); // [time, batch, features]
    if (axisLength(x, 0) > MAX_SEQUENCE_LENGTH)
      throw new RangeError(`its sequence has ${x.shape[0]} steps, and Covey unrolls at most ${MAX_SEQUENCE_LENGTH}`);
    const times = range(axisLength(x, 0));
    const width = axisLength(recurrentWeights, -1);
    const zeros = x.trace.constant(0).broadcastTo([x.shape[1], width]);

    const runs = parseDirections(call).map((backwards, index) => {
      const splitGates = (weights: Tensor) => splitEvenly(select(weights, index), cell.gateCount, 0);
      const recurrentMatrices = splitGates(recurrentWeights);
      const [inputBiases, recurrentBiases] = biases
        ? splitEvenly(select(biases, index), 2).map((half) => splitEvenly(half, cell.gateCount))
        : [];
      const isCandidate = (gate: number) => cell === gru && gate === 2;
      const direction: Direction = {
        activations: parseActivations(cell, index, call),
        peepholes: peepholes && select(peepholes, index),
        candidateBias: cell === gru ? recurrentBiases?.[2] : undefined,
        recur: (hidden, gate) => hidden.matmul(recurrentMatrices[gate], { transposeB: true }),
      };
      // The sequence's part does not depend on the state, so it is one product for all times.
      const projected = splitGates(inputWeights).map((matrix, gate) => {
        const product = x.matmul(matrix, { transposeB: true });
        if (!biases) return product;
        return product.add(isCandidate(gate) ? inputBiases[gate] : inputBiases[gate].add(recurrentBiases[gate]));
      });

      let state = [initialHidden, initialCell].slice(0, cell.stateCount).map((initial) => {
        if (!initial) return zeros;
        const [aligned] = call.alignOperands([swapLayout(initial), zeros]);
        return select(aligned, index).broadcastTo(zeros.shape);
      });
      const outputs: Tensor[] = [];
      for (const time of backwards ? times.toReversed() : times) {
        const next = cell.step(
          projected.map((gate) => select(gate, time)),
          state,
          direction,
          call,
        );
        // Past the end of an example, its state stands still and its output is 0.
        const isInside = lengths?.reshape([-1, 1]).greater(time);
        state = isInside ? state.map((previous, i) => next[i].where(isInside, previous)) : next;
        outputs[time] = isInside ? next[0].where(isInside, 0) : next[0];
      }
      return { outputs: stack(outputs, 0), state };
    });

    const outputs = stack(
      runs.map((run) => run.outputs),
      1,
    ); // [time, direction, batch, hidden]
    const finalState = range(cell.stateCount).map((i) =>
      stack(
        runs.map((run) => run.state[i]),
        0,
      ),
    );
    return [batchFirst ? outputs.transpose([2, 0, 1, 3]) : outputs, ...finalState.map(swapLayout)];
  };

export const recurrentOperators: Operators = { GRU: unroll(gru), LSTM: unroll(lstm), RNN: unroll(rnn) };
