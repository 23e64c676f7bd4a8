import { findJobField } from '../../applications/anonymizer/jobs.js';
import { findCountry } from '../../applications/anonymizer/place-cues.js';
import { groupIndicesByValue } from '../../datasets/partition.js';
import type { PersonalAttribute } from '../../datasets/ranking/attribute-and-intent-labels.js';
import { sortedUnique } from '../../datasets/ranking/catalogue.js';
import { splitWords } from '../../datasets/word-hashing.js';
import type { Compute } from '../../kernels/engine.js';
import { crossEntropy } from '../../kernels/graph/functions.js';
import { normalizeInPlace, stackVectors } from '../../models/text/encoder.js';
import { fitWithAdam } from '../../models/training/fit.js';
import { mapRows } from '../../models/training/map-batches.js';
import { argmax } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { rowViews } from '../../shared/tensor/rows.js';
import { int32, zeros } from '../../shared/tensor/tensor.js';

const MIN_DOCUMENT_FREQUENCY = 2;
/** A constant input, whose weight is the classifier's bias. */
const BIAS_FEATURE = 0.1;
const STEPS = 100;
const LEARNING_RATE = 0.1;
const WEIGHT_DECAY = 1e-5;

const findMatchingPattern = (value: string, ...classes: string[]) =>
  classes.find((pattern) => new RegExp(pattern, 'i').test(value));
const toCountry = (place: string) => findCountry(place)?.names[0] ?? place.replace(/.*, /, '');

/** Few authors share an exact value, so the attacker guesses a class. A generated value is a class already. */
export function toAttributeClass(attribute: PersonalAttribute, value: string): string {
  if (/^[a-z]+$/i.test(value) && attribute !== 'occupation' && attribute !== 'relationship') return value;
  const coarseners = {
    // The index of the age group.
    age: () => String([30, 45, 60].filter((bound) => Number(value) >= bound).length),
    education: () => findMatchingPattern(value, 'phd|doctor', 'master|mba', 'bachelor|studying|college') ?? 'other',
    occupation: () => findJobField(value) ?? 'other',
    relationship: () => value.replace('in a ', 'in '),
    location: () => toCountry(value),
    birthplace: () => toCountry(value),
  } as Partial<Record<PersonalAttribute, () => string>>;
  return coarseners[attribute]?.() ?? value;
}

/**
 * The attacker is logistic regression on TF-IDF features. The returned function fits it to one attribute's labels of
 * `trainTexts`, and predicts that attribute for `testTexts`.
 */
export function createAttacker(compute: Compute, trainTexts: readonly string[], testTexts: readonly string[]) {
  const toBagOfWords = (text: string) => groupIndicesByValue(splitWords(text.toLowerCase()));
  const vocabulary = [...groupIndicesByValue(trainTexts.flatMap((text) => [...toBagOfWords(text).keys()]))].filter(
    ([, { length }]) => length >= MIN_DOCUMENT_FREQUENCY,
  );
  const computeTfIdf = (texts: readonly string[]) =>
    stackVectors(
      texts.map(toBagOfWords).map((bag) => {
        const weights = vocabulary.map(
          ([word, { length }]) => Math.log(1 + (bag.get(word)?.length ?? 0)) * Math.log(trainTexts.length / length),
        );
        return [...normalizeInPlace(Float32Array.from(weights)), BIAS_FEATURE];
      }),
      vocabulary.length + 1,
    );
  const x = computeTfIdf(trainTexts);
  const testFeatures = computeTfIdf(testTexts);

  return async (labels: readonly string[]): Promise<string[]> => {
    const classes = sortedUnique(labels);
    const weights = await fitWithAdam(compute, {
      weights: { weight: zeros({ dtype: 'float32', shape: [x.shape[1], classes.length], role: 'trainable' }) },
      constants: { x, y: int32(labels.map((label) => classes.indexOf(label))) },
      steps: STEPS,
      lr: LEARNING_RATE,
      random: new SeededRandom(),
      batch: () => ({}),
      loss(_batch, _seed, trace) {
        const [weight, features, y] = ['weight', 'x', 'y'].map((name) => trace.variable(name));
        return crossEntropy(features.matmul(weight), y).mean().add(weight.square().sum().mul(WEIGHT_DECAY));
      },
    });
    const { logits } = await mapRows(compute, weights, { testFeatures }, (rows, pass) => ({
      logits: rows.testFeatures.matmul(pass.get('weight')),
    }));
    return rowViews(logits).map((row) => classes[argmax(row)]);
  };
}
