import { shuffledBatches } from '../../datasets/batches.js';
import type { TextRecord } from '../../datasets/texts.js';
import { LoadedModel } from '../../models/language/loaded.js';
import type { LanguageModel } from '../../models/language/model.js';
import type { Choices } from '../../models/language/sampling.js';
import { type Lesson, type Objective, Trainer } from '../../models/language/trainer.js';
import { range, total } from '../../shared/records.js';
import type { Tensors } from '../../shared/tensor.js';
import { assess } from '../common/assessment.js';
import { checkRecords, fitTexts } from '../common/texts.js';
import type { Client, Federation, Language, Setup } from '../contract.js';
import { Aligner } from './alignment.js';
import type { Allocator, Item, Side, Weighted } from './allocator.js';
import { type Knowledge, Spelling } from './knowledge.js';
import { type HostOptions, onPool } from './options.js';

/** All that a teacher gives a learner. */
export interface Teaching<Offer> {
  readonly knowledge: Knowledge;
  readonly offer: Offer;
}

export interface Teacher<Offer> extends Teaching<Offer> {
  readonly id: string;
  readonly model: LanguageModel;
}

/** A model's weights, with what a plug-in keeps for it. */
export interface Pupil<Memory> {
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
export class School<Offer, Memory> {
  readonly pool: readonly TextRecord[];
  readonly serverModel: LanguageModel;
  readonly #spellings = new Map<LanguageModel, Spelling>();

  constructor(
    private readonly setup: Setup<HostOptions, Language>,
    private readonly allocator: Allocator<Offer, Memory>,
  ) {
    this.pool = setup.pool ?? [];
    this.serverModel = setup.serverModel as LanguageModel;
  }

  readonly checkData = (data: Language['data'], model: LanguageModel) =>
    checkRecords(model, data, ['prompt', 'answer']);

  spelling(model: LanguageModel): Spelling {
    const spelling = this.#spellings.get(model) ?? new Spelling(model, this.pool, this.setup.options.topK);
    this.#spellings.set(model, spelling);
    return spelling;
  }

  /** A round of the job's `train` settings on a client's own records. */
  trainPrivately({ compute, model, data, random }: Client<unknown, Language>, weights: Tensors) {
    return fitTexts(compute, model, data.train, { weights, settings: this.setup.job.train, random });
  }

  async sideOf(
    { compute, random, round, warn, redact }: Omit<Side, 'loaded'>,
    model: LanguageModel,
    weights: Tensors,
    own?: Side['own'],
  ): Promise<Side> {
    return { compute, random, round, warn, redact, own, loaded: await LoadedModel.load(compute, model, weights) };
  }

  async teach(teacher: Side): Promise<Teaching<Offer>> {
    const { loaded } = teacher;
    return {
      knowledge: await this.spelling(loaded.model).knowledgeOf(loaded),
      offer: await this.allocator.offer(teacher),
    };
  }

  /**
   * Trains the learner in place. Returns it, and how many samples it took from each teacher. With `selective`, it keeps
   * to its own probabilities on a sample where its loss is no higher than the teacher's.
   */
  async learn(
    learner: Side,
    teachers: readonly Teacher<Offer>[],
    { memory, selective }: { memory?: Memory; selective: boolean },
  ): Promise<{ pupil: Pupil<Memory>; taken: number[] }> {
    const { job, options } = this.setup;
    const { loaded, random } = learner;
    const peers = teachers.map(({ id, knowledge, offer }) => ({ id, losses: knowledge.losses.data, offer }));
    const curriculum = await this.allocator.plan(learner, peers, memory);
    const own = selective ? await this.spelling(loaded.model).knowledgeOf(loaded) : undefined;
    const lessonsOf = this.#lessons(loaded.model, teachers, own);

    const trainer = await Trainer.create(loaded, {
      ...onPool(job, options),
      objective,
    });
    const { items } = curriculum;
    const steps = options.epochs * Math.ceil(items.length / options.batchSize);
    for (const rows of shuffledBatches(items.length, options.batchSize, steps, random.fork('distillation'))) {
      const batch = rows.map((row) => items[row]);
      await trainer.update(lessonsOf(batch, await curriculum.extraLoss?.(batch)));
    }
    return {
      pupil: { weights: await loaded.weights(), memory: curriculum.memory },
      taken: teachers.map((_, i) => items.filter(({ peer }) => peer === i).length),
    };
  }

  /** Scores the server's model, if the server has test data. */
  async assessServer(federation: Federation<Language>, weights: Tensors): Promise<void> {
    const { test, compute } = federation;
    const { passAt1 } = test
      ? await assess(this.setup, await LoadedModel.load(compute, this.serverModel, weights), test, federation)
      : {};
    if (passAt1 !== undefined) federation.report({ serverPassAt1: passAt1 });
  }

  #lessons(model: LanguageModel, teachers: readonly Teacher<Offer>[], own?: Knowledge) {
    const { gold, soft } = this.setup.options;
    const spelling = this.spelling(model);
    const { vocabulary } = model.decoder.architecture;
    const aligners = teachers.map((teacher) => new Aligner(teacher.model.tokenizer, model.tokenizer));

    const targetsOf = ({ sample, peer }: Item): Choices[] => {
      const { knowledge, model: theirs } = teachers[peer];
      if (own && own.losses.data[sample] <= knowledge.losses.data[sample]) return spelling.choicesFor(own, sample);
      const taught = this.spelling(theirs);
      return aligners[peer].align(
        taught.sequences[sample].answer,
        taught.choicesFor(knowledge, sample),
        spelling.sequences[sample].answer,
      );
    };
    const lesson = ({ prompt, answer, weight }: Weighted, targets: Choices[] = [], strength = 0): Lesson => {
      const places = answer.map((_, t) => {
        const { tokens = [], chances = [] } = targets[t] ?? {};
        // Models with one tokenizer may still have tables of different lengths.
        const usable = range(tokens.length)
          .filter((i) => tokens[i] < vocabulary)
          .slice(0, spelling.choices);
        const scale = strength / Math.max(total(usable.map((i) => chances[i])), 1e-20);
        const filled = (of: (i: number) => number) =>
          range(spelling.choices).map((k) => (k < usable.length ? of(usable[k]) : 0));
        return { choices: filled((i) => tokens[i]), chances: filled((i) => scale * chances[i]) };
      });
      return {
        prompt,
        answer,
        columns: { weight, choices: places.map((each) => each.choices), chances: places.map((each) => each.chances) },
      };
    };
    return (batch: readonly Item[], extra: Weighted[][] = []): Lesson[] => {
      const tokens = total(batch.map(({ sample }) => spelling.sequences[sample].answer.length));
      // Answers to one prompt stand together, so that they share it.
      return batch.flatMap((item, i) => [
        lesson({ ...spelling.sequences[item.sample], weight: gold / tokens }, targetsOf(item), soft / tokens),
        ...(extra[i] ?? []).map((each) => lesson(each)),
      ]);
    };
  }
}
