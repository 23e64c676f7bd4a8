import { countTokens } from '../../datasets/ranking/text-chunks.js';
import { splitWords } from '../../datasets/word-hashing.js';
import { concat, crossEntropy } from '../../kernels/graph/functions.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Traced } from '../../kernels/graph/trace.js';
import type { ParameterSpecs, Pass } from '../../models/nn/layer.js';
import { constantParameter } from '../../models/nn/layers.js';
import type { RunStep } from '../../models/ranking/inference-step-cache.js';
import type { PreRouteOptions } from '../../models/ranking/pre-route/options.js';
import type { SentenceEncoder } from '../../models/text/encoder.js';
import { argmax, total } from '../../shared/math.js';
import { memoize } from '../../shared/memoize.js';
import { hashText } from '../../shared/random/seeded.js';
import { rowViews } from '../../shared/tensor/rows.js';
import { float32, type Tensors } from '../../shared/tensor/tensor.js';
import { ROUTES } from './decision.js';
import type { RoutingMetadata } from './metadata.js';
import { countChoices } from './rationale.js';
import type { Student, StudentOutputs, StudentPrediction } from './student.js';

const WORD_BUCKETS = 2048;
const LABEL_BUCKETS = 64;
/** The hashed task and type, then the logarithm of the length, whether it fits, and a constant. */
const CONTEXT_WIDTH = LABEL_BUCKETS + 3;
/** The question's vector has this length, which is about that of its hashed words. */
const QUESTION_NORM = 5;
/** The first two steps judge the question itself. The later ones are about outcomes, which are far noisier. */
const QUESTION_STEPS = 2;

/** The scales multiply a head's inputs, and so set how fast their weights learn. `ridge` penalises those on the text. */
const TUNINGS = {
  question: { textScale: 4, contextScale: 4, ridge: 0.01 },
  outcome: { textScale: 0.1, contextScale: 4, ridge: 0.01 },
  gain: { textScale: 0.025, contextScale: 1, ridge: 2e-4 },
};

interface Head {
  readonly name: string;
  readonly outputs: number;
  /** The total width of the earlier verdicts that it reads. */
  readonly verdictWidth: number;
  readonly kind: keyof typeof TUNINGS;
}

/** Words and pairs of words, with every number as 0. The first word is paired with the start. */
function listTerms(question: string): string[] {
  const words = splitWords(question.toLowerCase().replace(/\d+/g, '0'));
  return words.flatMap((word, i) => [word, `${words[i - 1] ?? ''} ${word}`]);
}

/**
 * Linear heads on a frozen sentence encoder and the question's hashed words. There is a head for each step of the
 * rationale, and each reads the probabilities that the earlier ones gave. The route and the gain read them all.
 */
export class EncoderStudent implements Student {
  readonly tensors: ParameterSpecs;
  /** A head for each verdict, and then one for the route. */
  readonly #steps: readonly Head[];
  readonly #probe: Head = { name: 'probe', outputs: ROUTES.length, verdictWidth: 0, kind: 'outcome' };
  readonly #gain?: Head;
  readonly #heads: readonly Head[];
  readonly #textWidth: number;

  constructor(
    options: PreRouteOptions,
    private readonly encoder: SentenceEncoder,
  ) {
    const choices = countChoices(options);
    this.#steps = choices.map((outputs, step) => ({
      name: `steps.${step}`,
      outputs,
      verdictWidth: total(choices.slice(0, step)),
      kind: options.rationales && step < QUESTION_STEPS ? 'question' : 'outcome',
    }));
    if (options.gain) this.#gain = { ...this.#steps[choices.length - 1], name: 'gain', outputs: 1, kind: 'gain' };
    this.#heads = [...this.#steps, this.#probe, ...(this.#gain ? [this.#gain] : [])];
    this.#textWidth = 2 * encoder.width + WORD_BUCKETS;
    this.tensors = Object.fromEntries(
      this.#heads.flatMap(({ name, outputs, verdictWidth }) => [
        [`${name}.text`, constantParameter([outputs, this.#textWidth], 0, 'trainable')],
        [`${name}.context`, constantParameter([outputs, CONTEXT_WIDTH + verdictWidth], 0, 'trainable')],
      ]),
    );
  }

  countTokens({ question = '', title = '', snippet = '' }: RoutingMetadata): number {
    return total([question, title, snippet].map(countTokens));
  }

  async pack(metadata: readonly RoutingMetadata[]): Promise<Tensors> {
    const text = float32(new Float32Array(metadata.length * this.#textWidth), [metadata.length, this.#textWidth]);
    const context = float32(new Float32Array(metadata.length * CONTEXT_WIDTH), [metadata.length, CONTEXT_WIDTH]);
    for (const [i, row] of rowViews(text).entries()) row.set(await this.#encodeText(metadata[i]));
    for (const [i, row] of rowViews(context).entries()) {
      const { task, type, length, answerer } = metadata[i];
      for (const label of [`task ${task}`, `type ${type}`]) row[hashText(label) % LABEL_BUCKETS] = 1;
      if (length !== undefined)
        row.set([Math.log((1 + length) / (answerer.window / 2)), Number(length <= answerer.window)], LABEL_BUCKETS);
      row[CONTEXT_WIDTH - 1] = 1;
    }
    return { text, context };
  }

  /** The question's vector, that of the document's title and opening, and the question's hashed terms. */
  readonly #encodeText = memoize(async ({ question = '', title = '', snippet = '' }: RoutingMetadata) => {
    const { width } = this.encoder;
    const features = new Float32Array(this.#textWidth);
    features.set((await this.encoder.pooled([question, `${title}\n${snippet}`])).data);
    for (let i = 0; i < width; i++) features[i] *= QUESTION_NORM;
    for (const term of listTerms(question)) features[2 * width + (hashText(term) % WORD_BUCKETS)] = 1;
    return features;
  });

  /** No gradient passes through a verdict, so each head learns only what it is taught. */
  #applyHeads({ text, context }: Traced, pass: Pass) {
    const apply = ({ name, kind }: Head, known: Tensor) => {
      const fromText = text.matmul(pass.get(`${name}.text`), { transposeB: true });
      const fromContext = known.matmul(pass.get(`${name}.context`), { transposeB: true });
      return fromText.mul(TUNINGS[kind].textScale).add(fromContext.mul(TUNINGS[kind].contextScale));
    };
    const steps: Tensor[] = [];
    let known = context;
    for (const head of this.#steps) {
      if (steps.length > 0) known = concat([known, steps[steps.length - 1].softmax().stopGradient()], 1);
      steps.push(apply(head, known));
    }
    const gain = this.#gain && apply(this.#gain, known).reshape([-1]);
    return { steps, probe: apply(this.#probe, context), gain };
  }

  forward(batch: Traced, pass: Pass): StudentOutputs {
    const { steps, probe, gain } = this.#applyHeads(batch, pass);
    const losses = steps.map((logits, step) => crossEntropy(logits, batch.ids.slice(2, step, step + 1).reshape([-1])));
    return {
      rationaleLoss: losses.reduce((sum, loss) => sum.add(loss)),
      probeLoss: crossEntropy(probe, batch.ideal),
      gain,
    };
  }

  /** Ridge regularisation of the weights on the text, which far outnumber a site's questions. */
  penalty(pass: Pass): Tensor {
    return this.#heads
      .map(({ name, kind }) => pass.get(`${name}.text`).square().sum().mul(TUNINGS[kind].ridge))
      .reduce((sum, term) => sum.add(term));
  }

  async predict(run: RunStep, metadata: readonly RoutingMetadata[]): Promise<StudentPrediction[]> {
    const outputs = await run('predict', await this.pack(metadata), (batch, pass) => {
      const { steps, probe, gain } = this.#applyHeads(batch, pass);
      return {
        ...Object.fromEntries(steps.map((logits, step) => [this.#steps[step].name, logits.softmax()])),
        probeRoutes: probe.argmax(),
        ...(gain && { gain }),
      };
    });
    const probabilities = this.#steps.map(({ name }) => rowViews(outputs[name]));
    return metadata.map((_, i) => {
      const verdicts = probabilities.slice(0, -1).map((rows) => argmax(rows[i]));
      return {
        lcProbability: probabilities[probabilities.length - 1][i][ROUTES.indexOf('lc')],
        probeRoute: ROUTES[outputs.probeRoutes.data[i]],
        // The last verdict says whether the whole text is worth its cost, so it must agree with the route.
        verdicts: ROUTES.map((_, route) => (verdicts.length > 0 ? verdicts.with(-1, route) : [])),
        gain: outputs.gain?.data[i],
      };
    });
  }
}
