import { DataType } from '../../../../kernels/cpu/onnx-proto.js';
import { clamp, erf, gelu, leakyRelu, softplus } from '../../../../kernels/graph/functions.js';
import type { Tensor } from '../../../../kernels/graph/tensor.js';
import { range } from '../../../../shared/math.js';
import { requireConstantNumbers } from '../constant-folding.js';
import { elementTypeToDtype } from '../decode.js';
import type { Operator, Operators } from './operator-call.js';

const MAX_WHOLE_POWER = 8;

const binary =
  (f: (a: Tensor, b: Tensor) => Tensor): Operator =>
  (inputs, call) =>
    call.alignOperands(inputs).reduce((a, b) => f(a, b));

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

function power(x: Tensor, exponent: number): Tensor {
  if (exponent < 0) return reciprocal(power(x, -exponent));
  if (exponent === 0.5) return x.sqrt();
  if (!Number.isInteger(exponent)) return x.log().mul(exponent).exp();
  if (exponent > MAX_WHOLE_POWER) throw new RangeError(`whole powers above ${MAX_WHOLE_POWER} are not supported`);
  return exponent === 0 ? x.mul(0).add(1) : range(exponent - 1).reduce((result) => result.mul(x), x);
}

export const elementwiseOperators: Operators = {
  Abs: ([x]) => inFloat(x, (y) => y.abs()),
  Add: binary((a, b) => a.add(b)),
  And: binary((a, b) => a.mul(b)),
  Cast: ([x], call) =>
    call.number('to') === DataType.bool
      ? not(not(x)).cast('int32')
      : x.cast(elementTypeToDtype(call.number('to'), 'its result')),
  CastLike: ([x, like]) => x.cast(like.dtype),
  Ceil: ([x]) => x.neg().floor().neg(),
  Clip: ([x, low, high]) => clamp(x, low ?? x, high ?? x.maximum(low ?? x)),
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
  Pow: ([x, exponent]) => {
    const [first, ...rest] = requireConstantNumbers(exponent);
    if (rest.length > 0) throw new RangeError('the exponent must be one number');
    return inFloat(x, (y) => power(y, first));
  },
  PRelu: ([x, slope]) => x.where(x.greater(0), x.mul(slope)),
  Reciprocal: ([x]) => reciprocal(x),
  Relu: ([x]) => x.relu(),
  Selu: ([x], call) => elu(x, call.number('alpha', 1.67326324)).mul(call.number('gamma', 1.05070099)),
  Sigmoid: ([x]) => x.sigmoid(),
  Sign: ([x]) => sign(x),
  Sin: ([x]) => x.sin(),
  Softplus: ([x]) => softplus(x),
  Sqrt: ([x]) => x.sqrt(),
  Sub: binary((a, b) => a.sub(b)),
  Tanh: ([x]) => x.tanh(),
  Where: (inputs, call) => {
    const [condition, a, b] = call.alignOperands(inputs);
    return a.where(condition, b);
  },
};
