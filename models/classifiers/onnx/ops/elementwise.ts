import { DataType } from '../../../../kernels/cpu/onnx-proto.js';
import { clamp, erf, gelu, leakyRelu, softplus } from '../../../../kernels/graph/functions.js';
import type { Tensor } from '../../../../kernels/graph/tensor.js';
import { range } from '../../../../shared/math.js';
import { tryConstantNumbers } from '../constant-folding.js';
import { elementTypeToDtype } from '../decode.js';
import type { OperatorCall, Operators } from './operator-call.js';

/** Whole powers up to this are repeated products. */
const MAX_MULTIPLIED_POWER = 8;

const binary = (f: (a: Tensor, b: Tensor) => Tensor) => (inputs: Tensor[], call: OperatorCall) =>
  call.alignOperands(inputs).reduce((a, b) => f(a, b));

const sum = binary((a, b) => a.add(b));

// A boolean is an int32 of 0 or 1.
const comparison = (f: (a: Tensor, b: Tensor) => Tensor) => binary((a, b) => f(a, b).cast('int32'));
const not = (x: Tensor) => x.equal(0);

const ratio = (a: Tensor, b: Tensor) => a.cast('float32').div(b.cast('float32'));
const inFloat = (x: Tensor, f: (x: Tensor) => Tensor) => f(x.cast('float32')).cast(x.dtype);
const reciprocal = (x: Tensor) => x.trace.constant(1).div(x);
const elu = (x: Tensor, alpha: number) => x.where(x.greater(0), x.sub(x.relu()).exp().sub(1).mul(alpha));

const hardSigmoid = (x: Tensor, alpha: number, beta: number) => clamp(x.mul(alpha).add(beta), 0, 1);
const sign = (x: Tensor) => inFloat(x, (y) => y.sign());

/**
 * Divides integers, rounding toward zero. A GPU's float division may fall just short of a whole number, so the dividend
 * is first moved 0.5 away from zero.
 */
const integerDivide = (a: Tensor, b: Tensor) =>
  ratio(a.cast('float32').add(a.cast('float32').sign().mul(0.5)), b).cast('int32');

/**
 * `f(x)`, but `atZero` where x is 0, with no gradient there. A root's gradient is infinite at 0. PyTorch discards it
 * after a ReLU, where Covey would multiply it by 0 and get NaN.
 */
function awayFromZero(x: Tensor, f: (x: Tensor) => Tensor, atZero: Tensor = x.trace.constant(0)): Tensor {
  const isZero = x.equal(0);
  return atZero.where(isZero, f(x.trace.constant(1).where(isZero, x)));
}

const squareRoot = (x: Tensor) => awayFromZero(x, (y) => y.sqrt());

function fixedPower(x: Tensor, exponent: number): Tensor {
  if (exponent < 0) return reciprocal(fixedPower(x, -exponent));
  if (exponent === 0.5) return squareRoot(x);
  if (!Number.isInteger(exponent)) return awayFromZero(x, (y) => y.log().mul(exponent).exp());
  if (exponent > MAX_MULTIPLIED_POWER) return power(x, x.trace.constant(exponent));
  return exponent === 0 ? x.mul(0).add(1) : range(exponent - 1).reduce((result) => result.mul(x), x);
}

/** A negative number has only whole powers. For the others, its logarithm gives NaN. */
function power(x: Tensor, exponent: Tensor): Tensor {
  const isWhole = exponent.floor().equal(exponent);
  const isOdd = exponent.sub(exponent.mul(0.5).floor().mul(2)).equal(1);
  const raise = (base: Tensor) =>
    base.abs().where(isWhole, base).log().mul(exponent).exp().mul(base.sign().where(isOdd, 1));
  return awayFromZero(x, raise, exponent.equal(0));
}

/**
 * Hardtanh and ReLU6 are exported as a clamp is, but pass no gradient at their bounds, where a ReLU6's input often lies. The
 * TorchScript exporter does not say which it was, so there the bounds 0 and 6 mean ReLU6.
 */
function clip([x, low, high]: Tensor[], { node }: OperatorCall): Tensor {
  const bounds = [low, high].map((bound) => bound && tryConstantNumbers(bound));
  const isHardtanh = node.origin ? /aten\.(hardtanh|relu6)/.test(node.origin) : String(bounds) === '0,6';
  if (!(isHardtanh && low && high)) return clamp(x, low ?? x, high ?? x.maximum(low ?? x));
  return x.where(x.greater(low).mul(high.greater(x)), x.maximum(low).minimum(high).stopGradient());
}

export const elementwiseOperators: Operators = {
  Abs: ([x]) => inFloat(x, (y) => y.abs()),
  Add: sum,
  And: binary((a, b) => a.mul(b)),
  Cast: ([x], call) =>
    call.number('to') === DataType.bool
      ? not(not(x)).cast('int32')
      : x.cast(elementTypeToDtype(call.number('to'), 'its result')),
  CastLike: ([x, like]) => x.cast(like.dtype),
  Ceil: ([x]) => x.neg().floor().neg(),
  Clip: clip,
  Cos: ([x]) => x.cos(),
  Div: binary((a, b) => (a.dtype === 'int32' ? integerDivide(a, b) : a.div(b))),
  Elu: ([x], call) => elu(x, call.number('alpha', 1)),
  Equal: comparison((a, b) => a.equal(b)),
  Erf: ([x]) => erf(x),
  Exp: ([x]) => x.exp(),
  Floor: ([x]) => x.floor(),
  Gelu: ([x], call) =>
    call.text('approximate', 'none') === 'tanh' ? gelu(x) : x.mul(0.5).mul(erf(x.mul(Math.SQRT1_2)).add(1)),
  Greater: comparison((a, b) => a.greater(b)),
  GreaterOrEqual: comparison((a, b) => not(b.greater(a))),
  HardSigmoid: ([x], call) => hardSigmoid(x, call.number('alpha', 0.2), call.number('beta', 0.5)),
  HardSwish: ([x]) => x.mul(hardSigmoid(x, 1 / 6, 0.5)),
  Identity: ([x]) => x,
  IsNaN: ([x]) => not(x.equal(x)).cast('int32'),
  LeakyRelu: ([x], call) => leakyRelu(x, call.number('alpha', 0.01)),
  Less: comparison((a, b) => b.greater(a)),
  LessOrEqual: comparison((a, b) => not(a.greater(b))),
  Log: ([x]) => x.log(),
  Max: binary((a, b) => a.maximum(b)),
  Mean: (inputs, call) => sum(inputs, call).div(inputs.length),
  Min: binary((a, b) => a.minimum(b)),
  Mish: ([x]) => x.mul(softplus(x).tanh()),
  Mod: ([a, b], call) => {
    const truncatedQuotient = a.dtype === 'int32' ? integerDivide(a, b) : ratio(a, b).cast('int32').cast('float32');
    const remainder = a.sub(truncatedQuotient.mul(b));
    return call.number('fmod', 0) ? remainder : remainder.add(b.mul(sign(remainder).mul(sign(b)).equal(-1)));
  },
  Mul: binary((a, b) => a.mul(b)),
  Neg: ([x]) => x.mul(-1),
  Not: ([x]) => not(x),
  Or: binary((a, b) => a.maximum(b)),
  Pow: binary((x, exponent) => {
    const [first, ...rest] = tryConstantNumbers(exponent) ?? [];
    if (first !== undefined && rest.length === 0) return inFloat(x, (y) => fixedPower(y, first));
    const result = power(x.cast('float32'), exponent.cast('float32'));
    // An exponential may fall just short of a whole number.
    return x.dtype === 'int32' ? result.add(0.5).floor().cast('int32') : result;
  }),
  PRelu: ([x, slope]) => x.where(x.greater(0), x.mul(slope)),
  Reciprocal: ([x]) => reciprocal(x),
  Relu: ([x]) => x.relu(),
  Selu: ([x], call) => elu(x, call.number('alpha', 1.67326324)).mul(call.number('gamma', 1.05070099)),
  Sigmoid: ([x]) => x.sigmoid(),
  Sign: ([x]) => sign(x),
  Sin: ([x]) => x.sin(),
  Softplus: ([x]) => softplus(x),
  Sqrt: ([x]) => squareRoot(x),
  Sub: binary((a, b) => a.sub(b)),
  Sum: sum,
  Tanh: ([x]) => x.tanh(),
  Where: (inputs, call) => {
    const [condition, a, b] = call.alignOperands(inputs);
    return a.where(condition, b);
  },
};
