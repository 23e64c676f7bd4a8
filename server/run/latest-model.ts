import { join } from 'node:path';
import type { ModelFiles } from '../../domains/model-file.js';
import { buildServerModelFiles, buildSharedModelFiles, encodeModel } from '../../jobs/build-model-files.js';
import type { MethodInstance } from '../../jobs/instance.js';
import { getErrorMessage, isMachineFault } from '../../shared/errors.js';
import { writeAtomically } from '../../shared/node/files.js';
import { sha256Sync } from '../../shared/node/hash.js';
import { decodeTree } from '../../shared/tensor/tree-codec.js';
import type { RunFolder } from '../storage/run-folder.js';
import { getKeptRound, type RoundCheckpoint } from '../storage/store-interfaces.js';

/** The shared model after some round, as clients are sent it. */
export interface EncodedModel {
  readonly round: number;
  readonly bytes: Uint8Array;
  readonly digest: string;
}

interface LatestModelSource {
  readonly folder: RunFolder;
  readonly last: RoundCheckpoint | undefined;
  warn(message: string): void;
}

function buildFiles(instance: MethodInstance, state: unknown): ModelFiles {
  const model = instance.method.model?.(state);
  const serverModel = instance.method.serverModel?.(state);
  return {
    ...(model && buildSharedModelFiles(model, instance)),
    ...(serverModel && buildServerModelFiles(serverModel, instance)),
  };
}

/**
 * Keeps the model of the last committed round, or under early stopping of the best so far, usable while the run goes on: as
 * files in its folder, and for clients.
 */
export class LatestModel {
  #instance: MethodInstance | undefined;
  /** Encoded when the first client asks, and shared by all who ask before the next commit. */
  #encoded: { round: number; model: Promise<EncodedModel | undefined> } | undefined;
  #savedRound: number | undefined;
  #hasWarned = false;

  constructor(private readonly run: LatestModelSource) {}

  /** Call with the committed state at each start, and after each commit. The files need no sync, as a start writes them anew. */
  async publish(instance: MethodInstance, stateBytes: Uint8Array): Promise<void> {
    const { folder, last } = this.run;
    this.#instance = instance;
    this.#encoded = undefined;
    // The end of the run writes the last round's files.
    if (!last || last.round === instance.job.rounds) return;
    const { summary, stateDigest } = getKeptRound(last);
    if (summary.round === this.#savedRound) return;
    const keptBytes = summary.round === last.round ? stateBytes : await folder.blobs.get(stateDigest);
    this.#savedRound = summary.round;
    try {
      for (const [name, content] of Object.entries(buildFiles(instance, decodeTree(keptBytes))))
        await writeAtomically(join(folder.path, name), content, { durable: false });
    } catch (error) {
      // A plugin's method need not have a model before its last round.
      if (isMachineFault(error)) throw error;
      if (!this.#hasWarned) this.run.warn(`The model so far was not saved: ${getErrorMessage(error)}`);
      this.#hasWarned = true;
    }
  }

  /** Resolves with nothing before the first commit, and if the method has no shared model. */
  async encode(): Promise<EncodedModel | undefined> {
    const { last } = this.run;
    if (!last || !this.#instance) return undefined;
    if (this.#encoded?.round !== last.round)
      this.#encoded = { round: last.round, model: this.#readModel(this.#instance, last) };
    return this.#encoded.model;
  }

  async #readModel(instance: MethodInstance, checkpoint: RoundCheckpoint): Promise<EncodedModel | undefined> {
    const { summary, stateDigest } = getKeptRound(checkpoint);
    const stateBytes = await this.run.folder.blobs.get(stateDigest).catch((error) => {
      // A commit deletes the blob of the round before.
      if (this.run.last === checkpoint) throw error;
    });
    if (!stateBytes) return this.encode();
    const weights = instance.method.model?.(decodeTree(stateBytes));
    const bytes = weights && encodeModel({ weights }, instance);
    return bytes && { round: summary.round, bytes, digest: sha256Sync(bytes) };
  }
}
