// Frozen weights that stay in their file in a compact encoding, as ONNX operands.
import { range } from '../../shared/math.js';
import { BITS_PER_VALUE, dequantize, QUANTIZATION_BLOCK, widenHalves } from '../../shared/tensor/compact.js';
import type { MappedTensor } from '../../shared/tensor/tensor.js';
import type { Shape } from '../graph/shape.js';
import type { OnnxModelBuilder } from './onnx-builder.js';
import type { StoredType } from './onnx-encode.js';

/** A run of bytes in a mapped tensor's file. Its first axis is the tensor's. */
export interface StoredArray {
  readonly type: StoredType;
  readonly shape: readonly number[];
  readonly offset: number;
}

/**
 * A mapped tensor's values or codes, and then its scales if it is quantised. A runtime that is `fed` its weights takes
 * 16-bit floats as integers, because JavaScript has no array of bfloat16.
 */
export function listStoredArrays(tensor: MappedTensor, fed: boolean): StoredArray[] {
  const { dtype, shape, offset, encoding } = tensor;
  if (!encoding) return [{ type: dtype, shape, offset }];
  const bits = BITS_PER_VALUE[encoding.name];
  if (!('scalesOffset' in encoding)) return [{ type: fed ? 'uint16' : encoding.name, shape, offset }];
  const blocks = [shape[0], shape[1] / QUANTIZATION_BLOCK];
  return [
    { type: 'uint8', shape: [...blocks, (QUANTIZATION_BLOCK * bits) / 8], offset },
    { type: 'float32', shape: blocks, offset: encoding.scalesOffset },
  ];
}

/** `MatMulNBits` with int8 activations. With float ones it is half as fast at 4 bits, and 50 times slower at 8. */
const INT8_ACCURACY_LEVEL = 4;

/**
 * A mapped tensor, or some of its rows, in an ONNX model. Each use expands it anew, so that a training step holds one
 * matrix in float32 at a time, and not all of them from the forward pass to the backward one.
 */
export class MappedMatrix {
  private constructor(
    private readonly model: OnnxModelBuilder,
    private readonly tensor: MappedTensor,
    private readonly fed: boolean,
    private readonly shape: Shape,
    /** Emits its stored arrays. */
    private readonly readArrays: () => string[],
  ) {}

  /** The stored arrays are external data, or if `fed` is set inputs, named `<name>.<index>`. */
  static declare(model: OnnxModelBuilder, name: string, tensor: MappedTensor, fed: boolean): MappedMatrix {
    const location = tensor.file.replace(/^.*[\\/]/, '');
    const arrays = listStoredArrays(tensor, fed).map(({ type, shape, offset }, i) =>
      fed ? model.input(`${name}.${i}`, type, shape) : model.external(`${name}.${i}`, type, shape, location, offset),
    );
    return new MappedMatrix(model, tensor, fed, tensor.shape, () => arrays);
  }

  /** Whether `expand` has nothing to compute. */
  get isPlain(): boolean {
    return !this.tensor.encoding && this.shape === this.tensor.shape;
  }

  get isQuantized(): boolean {
    return this.tensor.encoding !== undefined && 'scalesOffset' in this.tensor.encoding;
  }

  /** The rows that an operator such as Gather or Slice picks along the first axis. `shape` is that of the result. */
  selectRows(operator: string, operands: readonly string[], shape: Shape): MappedMatrix {
    const { model } = this;
    return new MappedMatrix(model, this.tensor, this.fed, shape, () =>
      this.readArrays().map((array) => model.unsharedNode(operator, [array, ...operands])),
    );
  }

  /** Emits its plain values. */
  expand(): string {
    const { model, shape } = this;
    const { encoding } = this.tensor;
    const [stored, scales] = this.readArrays();
    if (!encoding) return stored;
    const cast = (type: 'float32' | 'int32') => model.cast(stored, type, { shared: false });
    if (!('scalesOffset' in encoding)) {
      if (!this.fed) return cast('float32');
      const table = model.namedTensor(encoding.name, () => ({
        shape: [2 ** 16],
        values: widenHalves(Uint16Array.from(range(2 ** 16)), encoding.name),
      }));
      return model.reshape(model.node('GatherElements', [table, model.reshape(cast('int32'), [-1])]), shape);
    }
    const levels =
      encoding.name === 'int8'
        ? model.node('Sub', [cast('float32'), model.constant('float32', 128)])
        : model.node('Gather', [model.namedTensor('int4', listLevelPairs), cast('int32')]);
    const blocks = model.reshape(levels, [-1, QUANTIZATION_BLOCK]);
    return model.reshape(
      model.node('Mul', [blocks, model.unsharedNode('Reshape', [scales, model.shape([-1, 1])])]),
      shape,
    );
  }

  /** Emits `x` times its transpose, straight from the quantised codes. That rounds `x` to 8 bits in each block. */
  multiplyQuantized(x: string): string {
    const { shape, encoding } = this.tensor;
    return this.model.node('com.microsoft.MatMulNBits', [x, ...this.readArrays()], {
      N: this.shape[0] as number,
      K: shape[1],
      bits: encoding?.name === 'int8' ? 8 : 4,
      block_size: QUANTIZATION_BLOCK,
      accuracy_level: INT8_ACCURACY_LEVEL,
    });
  }
}

/** The two 4-bit levels in each of the 256 bytes. */
function listLevelPairs() {
  const scales = new Float32Array(512 / QUANTIZATION_BLOCK).fill(1);
  return { shape: [256, 2], values: dequantize({ codes: Uint8Array.from(range(256)), scales }, 'int4') };
}
