import {
  type LanguageModel,
  type LanguageModelLoss,
  LoadedModel,
  type TopTokens,
  Trainer,
  type TrainingExample,
} from '../../models/index.js';
import {
  applyLrSchedule,
  type Client,
  checkRecords,
  evaluatePassAt1,
  type Federation,
  fitTexts,
  type Language,
  range,
  type Setup,
  shuffledBatches,
  type Tensors,
  type TextRecord,
  total,
} from '../index.js';
import { type MutualDistillationOptions, poolTrainSettings } from './options.js';
import type { Party, SampleSelector, SelectedSample, WeightedSequence } from './sample-selector.js';
import { TokenAligner } from './token-alignment.js';
import { TokenizedPool, type TopKProbabilities } from './top-k-probabilities.js';

/** What a teacher sends to a student: its top-k probabilities on the pool, and the sample selector's offer. */
export interface TeacherOutput<Offer> {
  readonly knowledge: TopKProbabilities;
  readonly offer: Offer;
}

export interface Teacher<Offer> extends TeacherOutput<Offer> {
  readonly id: string;
  readonly model: LanguageModel;
}

/** A model's weights, with what the sample selector keeps for it between rounds. */
export interface StudentState<Memory> {
  readonly weights: Tensors;
  readonly memory?: Memory;
}

/** Cross-entropy on an answer's own tokens, plus cross-entropy against a teacher's top-k probabilities at each position. */
const computeLoss: LanguageModelLoss = ({ logProbs, logProbsOf }, { weight, topTokens, topWeights }) => ({
  loss: logProbs
    .sum({ axis: 1 })
    .mul(weight)
    .sum()
    .add(logProbsOf(topTokens.cast('int32')).mul(topWeights).sum())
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
  trainOnPrivateData(
    { compute, model, data, random, round }: Client<unknown, Language>,
    { weights, memory }: StudentState<Memory>,
  ) {
    const records = this.selector.selectTrainingRecords?.(data.train.records, memory) ?? data.train.records;
    const settings = applyLrSchedule(this.setup.job, round);
    return fitTexts(compute, model, { size: records.length, records }, { weights, settings, random });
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
   * Trains the student in place. Returns its new state, and how many samples it took from each teacher. With `selective`,
   * its own probabilities are the targets on any sample where its loss is no higher than the teacher's.
   */
  async distill(
    student: Party,
    teachers: readonly Teacher<Offer>[],
    { memory, selective }: { memory?: Memory; selective: boolean },
  ): Promise<{ state: StudentState<Memory>; sampleCounts: number[] }> {
    const { job, options } = this.setup;
    const { loaded, random } = student;
    const peers = teachers.map(({ id, knowledge, offer }) => ({ id, losses: knowledge.losses.data, offer }));
    const studentTopK = selective ? await this.tokenizedPool(loaded.model).computeTopK(loaded) : undefined;
    const buildExamples = this.#makeExampleBuilder(loaded.model, teachers, studentTopK);
    const selection = await this.selector.selectSamples(student, peers, memory, { computeLoss, buildExamples });

    const trainer = await Trainer.create(loaded, {
      ...poolTrainSettings(job, options, student.round),
      computeLoss,
    });
    const { items } = selection;
    const shuffleRandom = random.fork('distillation');
    const batches = range(options.epochs).flatMap(() => {
      const epoch = selection.drawEpoch?.() ?? items;
      const steps = Math.ceil(epoch.length / options.batchSize);
      const rowBatches = [...shuffledBatches(epoch.length, options.batchSize, steps, shuffleRandom)];
      return rowBatches.map((rows) => rows.map((row) => epoch[row]));
    });
    for (const [i, batch] of batches.entries()) {
      await trainer.update(buildExamples(batch, await selection.extraLoss?.(batch, loaded)));
      student.compute.onProgress?.({ step: i + 1, steps: batches.length });
    }
    return {
      state: { weights: await loaded.weights(), memory: selection.memory },
      sampleCounts: teachers.map((_, i) => items.filter(({ peer }) => peer === i).length),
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
        const { tokens = [], chances: probabilities = [] } = targets[t] ?? {};
        // Models with one tokenizer may still have embedding tables of different sizes.
        const usable = range(tokens.length)
          .filter((i) => tokens[i] < vocabulary)
          .slice(0, tokenized.topK);
        const scale = softWeight / Math.max(total(usable.map((i) => probabilities[i])), 1e-20);
        const padToTopK = (valueAt: (i: number) => number) =>
          range(tokenized.topK).map((k) => (k < usable.length ? valueAt(usable[k]) : 0));
        return { tokens: padToTopK((i) => tokens[i]), weights: padToTopK((i) => scale * probabilities[i]) };
      });
      return {
        prompt,
        answer,
        columns: {
          weight,
          topTokens: positions.map(({ tokens }) => tokens),
          topWeights: positions.map(({ weights }) => weights),
        },
      };
    };
    return (batch: readonly SelectedSample[], extraTerms: WeightedSequence[][] = []): TrainingExample[] => {
      const tokens = total(batch.map(({ sample }) => tokenized.sequences[sample].answer.length));
      // Answers to one prompt are kept adjacent, so that the trainer runs the prompt only once.
      return batch.flatMap((item, i) => [
        toExample({ ...tokenized.sequences[item.sample], weight: gold / tokens }, softTargets(item), soft / tokens),
        ...(extraTerms[i] ?? []).map((each) => toExample(each)),
      ]);
    };
  }
}
