import type { AnyRows, Dataset } from '../../datasets/rows.js';
import type { TrainedWeights } from '../../domains/model-file.js';
import { getGroupModel, type MethodInstance } from '../../jobs/instance.js';
import type { Engine } from '../../kernels/engine.js';
import { getErrorMessage } from '../../shared/errors.js';
import type { WorkerEvent } from './worker-messages.js';

/** Scores each of a run's models once on the client's own rows, for the app alone. */
export class LocalScorer {
  #last: { instance: MethodInstance; round: number } | undefined;
  #hasWarned = false;

  constructor(
    private readonly session: { readonly engine: Engine; readonly signal: AbortSignal },
    private readonly emit: (event: WorkerEvent) => void,
  ) {}

  /**
   * A run's final model is always scored, since early stopping may have chosen an earlier one.
   * A failure is only a warning, so that it never costs the client its round.
   */
  async score(
    kind: 'shared' | 'personal',
    instance: MethodInstance,
    group: string | undefined,
    trained: TrainedWeights,
    { round, data, isFinal }: { round: number; data: Dataset<AnyRows>; isFinal?: boolean },
  ): Promise<void> {
    if (kind === 'shared' && instance.method.personalModel) return;
    if (!isFinal && this.#last?.instance === instance && this.#last.round === round) return;
    this.#last = { instance, round };
    const { engine, signal } = this.session;
    try {
      const { scoreLocally } = await import('../../domains/local-scores.js');
      const model = { ...trained, groupModel: getGroupModel(instance, group) };
      const scores = await engine.scope((compute) => scoreLocally(compute, instance, model, data), signal);
      this.emit({ event: 'scored', round, ...scores });
    } catch (error) {
      if (this.#hasWarned || signal.aborted) return;
      this.#hasWarned = true;
      this.emit({ event: 'warning', message: `The model could not be scored on this data. ${getErrorMessage(error)}` });
    }
  }
}
