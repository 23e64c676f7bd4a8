import type * as Ort from 'onnxruntime-web';
import { total } from '../../shared/math.js';

/** How to open a session, and what it holds while it is open. */
export interface SessionSource {
  open(): Promise<Ort.InferenceSession>;
  /** The bytes of mapped weights that it keeps resident, with any copies that it makes of them. */
  readonly weightBytes: number;
  /** The files of which it holds a prepacked copy. */
  readonly packedFiles: readonly string[];
}

/**
 * Keeps sessions open between runs, as far as memory allows. Each session maps its weights for itself, and keeps an arena as
 * large as its largest run needed. So a large model's session is closed to make room for another, and opened again when it
 * is next run. That changes no result.
 */
export class SessionPool {
  /** Least recently used first. */
  readonly #sessions = new Map<SessionSource, Ort.InferenceSession>();

  /** `maxWeightBytes` bounds the weights of all open sessions, unless one alone has more. */
  async acquire(source: SessionSource, maxWeightBytes: number): Promise<Ort.InferenceSession> {
    const session = this.#sessions.get(source) ?? (await this.#open(source, maxWeightBytes));
    this.#sessions.delete(source);
    this.#sessions.set(source, session);
    return session;
  }

  async close(source: SessionSource): Promise<void> {
    await this.#sessions.get(source)?.release();
    this.#sessions.delete(source);
  }

  async #open(source: SessionSource, maxWeightBytes: number): Promise<Ort.InferenceSession> {
    const others =
      source.weightBytes > 0 ? [...this.#sessions.keys()].filter(({ weightBytes }) => weightBytes > 0) : [];
    for (const other of others) {
      const heldBytes = total([source, ...this.#sessions.keys()].map(({ weightBytes }) => weightBytes));
      const packsSameFile = other.packedFiles.some((file) => source.packedFiles.includes(file));
      if (heldBytes > maxWeightBytes || packsSameFile) await this.close(other);
    }
    return source.open();
  }
}
