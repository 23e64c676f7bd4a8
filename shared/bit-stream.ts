/** Packs fields of up to 32 bits into words, lowest bit first. */
export class BitWriter {
  readonly #words: Int32Array;
  #bitOffset = 0;

  constructor(maxWords: number) {
    this.#words = new Int32Array(maxWords);
  }

  get words(): Int32Array {
    return this.#words.subarray(0, Math.ceil(this.#bitOffset / 32));
  }

  write(value: number, bits: number): void {
    const word = Math.floor(this.#bitOffset / 32);
    const shift = this.#bitOffset % 32;
    this.#words[word] |= value << shift;
    if (shift + bits > 32) this.#words[word + 1] |= value >>> (32 - shift);
    this.#bitOffset += bits;
  }

  /** Writes a positive integer n in Elias's gamma code, which takes about 2 log2(n) bits. */
  writeGamma(value: number): void {
    const width = 31 - Math.clz32(value);
    this.write(2 ** width, width + 1);
    this.write(value - 2 ** width, width);
  }
}

/** Reads what `BitWriter` wrote. Past the end it reads zeros. */
export class BitReader {
  #bitOffset = 0;

  constructor(private readonly words: Int32Array) {}

  read(bits: number): number {
    const word = Math.floor(this.#bitOffset / 32);
    const shift = this.#bitOffset % 32;
    this.#bitOffset += bits;
    return (((this.words[word] >>> shift) | (shift && this.words[word + 1] << (32 - shift))) >>> 0) % 2 ** bits;
  }

  /** Returns undefined if only zeros remain. */
  readGamma(): number | undefined {
    let width = 0;
    while (this.read(1) === 0) if (++width === 32) return undefined;
    return 2 ** width + this.read(width);
  }
}
