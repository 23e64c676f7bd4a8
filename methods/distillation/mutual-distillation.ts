import { shuffledBatches } from '../../datasets/batches.js';
import type { TextRecord } from '../../datasets/text-records.js';
import { evaluatePassAt1 } from '../../domains/language/evaluation.js';
import { checkRecords } from '../../domains/language/tokenization.js';
import { fitTexts } from '../../domains/language/training.js';
import type { Client, Federation, Language, Setup } from '../../federation/contract.js';
import { LoadedModel } from '../../models/language/loaded-model.js';
import type { LanguageModel } from '../../models/language/model.js';
import type { TopTokens } from '../../models/language/sampling.js';
import { type Objective, Trainer, type TrainingExample } from '../../models/language/trainer.js';
import { range, total } from '../../shared/math.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { type MutualDistillationOptions, poolTrainSettings } from './options.js';
import type { Party, SampleSelector, SelectedSample, WeightedSequence } from './sample-selector.js';
import { TokenAligner } from './token-alignment.js';
import { TokenizedPool, type TopKProbabilities } from './top-k-probabilities.js';

/** All that a teacher gives a learner. */
export interface TeacherOutput<Offer> {
  readonly knowledge: TopKProbabilities;
  readonly offer: Offer;
}

export interface Teacher<Offer> extends TeacherOutput<Offer> {
  readonly id: string;
  readonly model: LanguageModel;
}

/** A model's weights, with what a plug-in keeps for it. */
export interface StudentState<Memory> {
  readonly weights: Tensors;
  readonly memory?: Memory;
}

/** Cross-entropy on an answer's own tokens, and on a teacher's probabilities for them. */
const objective: Objective = ({ logProbs, logProbsOf }, { weight, choices, chances }) => ({
  loss: logProbs
    .sum({ axis: 1 })
    .mul(weight)
    .sum()
    .add(logProbsOf(choices.cast('int32')).mul(chances).sum())
    .neg(),
});

/** What FedMKT and FedCoLLM have in common: models that teach each other on the public pool. */
export class MutualDistillation<Offer, Memory> {
  readonly pool: readonly TextRecord[];
  readonly serverModel: LanguageModel;
  readonly #tokenizedPools = new Map<LanguageModel, TokenizedPool>();

  constructor(
    private readonly setup: Setup<MutualDistillationOptions, Language>,
    private readonly selector: SampleSelector<Offer, Memory>,
  ) {
    this.pool = setup.pool ?? [];
    this.serverModel = setup.serverModel as LanguageModel;
  }

  readonly checkData = (data: Language['data'], model: LanguageModel) =>
    checkRecords(model, data, ['prompt', 'answer']);

  tokenizedPool(model: LanguageModel): TokenizedPool {
    const tokenized = this.#tokenizedPools.get(model) ?? new TokenizedPool(model, this.pool, this.setup.options.topK);
    this.#tokenizedPools.set(model, tokenized);
    return tokenized;
  }

  /** A round of the job's `train` settings on a client's own records. */
  trainOnPrivateData({ compute, model, data, random }: Client<unknown, Language>, weights: Tensors) {
    return fitTexts(compute, model, data.train, { weights, settings: this.setup.job.train, random });
  }

  async loadParty(
    { compute, random, round, warn, redact }: Omit<Party, 'loaded'>,
    model: LanguageModel,
    weights: Tensors,
    privateRecords?: Party['privateRecords'],
  ): Promise<Party> {
    return {
      compute,
      random,
      round,
      warn,
      redact,
      privateRecords,
      loaded: await LoadedModel.load(compute, model, weights),
    };
  }

  async computeTeacherOutput(teacher: Party): Promise<TeacherOutput<Offer>> {
    const { loaded } = teacher;
    return {
      knowledge: await this.tokenizedPool(loaded.model).computeTopK(loaded),
      offer: await this.selector.createOffer(teacher),
    };
  }

  /**
   * Trains the learner in place. Returns it, and how many samples it took from each teacher. With `selective`, it keeps
   * to its own probabilities on a sample where its loss is no higher than the teacher's.
   */
  async distill(
    student: Party,
    teachers: readonly Teacher<Offer>[],
    { memory, selective }: { memory?: Memory; selective: boolean },
  ): Promise<{ pupil: StudentState<Memory>; taken: number[] }> {
    const { job, options } = this.setup;
    const { loaded, random } = student;
    const peers = teachers.map(({ id, knowledge, offer }) => ({ id, losses: knowledge.losses.data, offer }));
    const selection = await this.selector.selectSamples(student, peers, memory);
    const studentTopK = selective ? await this.tokenizedPool(loaded.model).computeTopK(loaded) : undefined;
    const buildExamples = this.#makeExampleBuilder(loaded.model, teachers, studentTopK);

    const trainer = await Trainer.create(loaded, {
      ...poolTrainSettings(job, options),
      objective,
    });
    const { items } = selection;
    const steps = options.epochs * Math.ceil(items.length / options.batchSize);
    for (const rows of shuffledBatches(items.length, options.batchSize, steps, random.fork('distillation'))) {
      const batch = rows.map((row) => items[row]);
      await trainer.update(buildExamples(batch, await selection.extraLoss?.(batch)));
    }
    return {
      pupil: { weights: await loaded.weights(), memory: selection.memory },
      taken: teachers.map((_, i) => items.filter(({ peer }) => peer === i).length),
    };
  }

  /** Scores the server's model, if the server has test data. */
  async evaluateServerModel(federation: Federation<Language>, weights: Tensors): Promise<void> {
    const { test, compute } = federation;
    const { passAt1 } = test
      ? await evaluatePassAt1(this.setup, await LoadedModel.load(compute, this.serverModel, weights), test, federation)
      : {};
    if (passAt1 !== undefined) federation.report({ serverPassAt1: passAt1 });
  }

  #makeExampleBuilder(model: LanguageModel, teachers: readonly Teacher<Offer>[], studentTopK?: TopKProbabilities) {
    const { gold, soft } = this.setup.options;
    const tokenized = this.tokenizedPool(model);
    const { vocabulary } = model.decoder.architecture;
    const aligners = teachers.map((teacher) => new TokenAligner(teacher.model.tokenizer, model.tokenizer));

    const softTargets = ({ sample, peer }: SelectedSample): TopTokens[] => {
      const { knowledge, model: teacherModel } = teachers[peer];
      if (studentTopK && studentTopK.losses.data[sample] <= knowledge.losses.data[sample])
        return tokenized.sliceSample(studentTopK, sample);
      const teacherPool = this.tokenizedPool(teacherModel);
      return aligners[peer].align(
        teacherPool.sequences[sample].answer,
        teacherPool.sliceSample(knowledge, sample),
        tokenized.sequences[sample].answer,
      );
    };
    const toExample = (
      { prompt, answer, weight }: WeightedSequence,
      targets: TopTokens[] = [],
      softWeight = 0,
    ): TrainingExample => {
      const positions = answer.map((_, t) => {
        const { tokens = [], chances = [] } = targets[t] ?? {};
        // Models with one tokenizer may still have tables of different lengths.
        const usable = range(tokens.length)
          .filter((i) => tokens[i] < vocabulary)
          .slice(0, tokenized.topK);
        const scale = softWeight / Math.max(total(usable.map((i) => chances[i])), 1e-20);
        const padToTopK = (valueAt: (i: number) => number) =>
          range(tokenized.topK).map((k) => (k < usable.length ? valueAt(usable[k]) : 0));
        return { choices: padToTopK((i) => tokens[i]), chances: padToTopK((i) => scale * chances[i]) };
      });
      return {
        prompt,
        answer,
        columns: {
          weight,
          choices: positions.map((each) => each.choices),
          chances: positions.map((each) => each.chances),
        },
      };
    };
    return (batch: readonly SelectedSample[], extraTerms: WeightedSequence[][] = []): TrainingExample[] => {
      const tokens = total(batch.map(({ sample }) => tokenized.sequences[sample].answer.length));
      // Answers to one prompt stand together, so that they share it.
      return batch.flatMap((item, i) => [
        toExample({ ...tokenized.sequences[item.sample], weight: gold / tokens }, softTargets(item), soft / tokens),
        ...(extraTerms[i] ?? []).map((each) => toExample(each)),
      ]);
    };
  }
}
