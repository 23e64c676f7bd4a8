import { rowsByValue } from '../../datasets/partition.js';
import { distinct } from '../../datasets/ranking/catalogue.js';
import type { Attribute } from '../../datasets/ranking/exposure.js';
import { bestOf } from '../../datasets/ranking/metrics.js';
import { wordsOf } from '../../datasets/words.js';
import type { Compute } from '../../kernels/engine.js';
import { crossEntropy } from '../../kernels/graph/functions.js';
import { descend, mapRows } from '../../methods/common/steps.js';
import { listedCues } from '../../methods/intent-anony/rules.js';
import { stacked, toUnit } from '../../models/text/encoder.js';
import { SeededRandom } from '../../shared/random.js';
import { int32, zeros } from '../../shared/tensor.js';
import { eachRow } from '../../shared/tensor-rows.js';

const MIN_TEXTS = 2;
const STEPS = 100;
const RATE = 0.1;
const DECAY = 1e-5;

const firstOf = (value: string, ...classes: string[]) =>
  classes.find((pattern) => new RegExp(pattern, 'i').test(value));
const rungOf = (value: string, level: 'L1' | 'L2') =>
  listedCues(value).find(({ ladder }) => ladder?.[level])?.ladder?.[level];

/** Few authors share an exact value, so the attacker guesses a class. A generated value is a class already. */
export function classOf(attribute: Attribute, value: string): string {
  if (/^[a-z]+$/i.test(value) && attribute !== 'occupation' && attribute !== 'relationship') return value;
  const coarse = {
    age: () => String([30, 45, 60].filter((bound) => Number(value) >= bound).length),
    education: () => firstOf(value, 'phd|doctor', 'master|mba', 'bachelor|studying|college') ?? 'other',
    occupation: () => rungOf(value, 'L2') ?? 'other',
    relationship: () => value.replace('in a ', 'in '),
    location: () => rungOf(value, 'L2') ?? value.replace(/.*, /, ''),
    birthplace: () => rungOf(value, 'L2') ?? value.replace(/.*, /, ''),
  } as Partial<Record<Attribute, () => string>>;
  return coarse[attribute]?.() ?? value;
}

/** Gives the function that fits logistic regression on the TF-IDF of the `known` texts to their labels, and labels the `unknown`. */
export function attackerOn(compute: Compute, known: readonly string[], unknown: readonly string[]) {
  const bagOf = (text: string) => rowsByValue(wordsOf(text.toLowerCase()));
  const vocabulary = [...rowsByValue(known.flatMap((text) => [...bagOf(text).keys()]))].filter(
    ([, { length }]) => length >= MIN_TEXTS,
  );
  const featuresOf = (texts: readonly string[]) =>
    stacked(
      texts.map(bagOf).map((bag) => {
        const weights = vocabulary.map(
          ([word, { length }]) => Math.log(1 + (bag.get(word)?.length ?? 0)) * Math.log(known.length / length),
        );
        return [...toUnit(Float32Array.from(weights)), 0.1];
      }),
      vocabulary.length + 1,
    );
  const x = featuresOf(known);
  const others = featuresOf(unknown);

  return async (labels: readonly string[]): Promise<string[]> => {
    const classes = distinct(labels);
    const weights = await descend(compute, {
      weights: { weight: zeros({ dtype: 'float32', shape: [x.shape[1], classes.length], role: 'trainable' }) },
      constants: { x, y: int32(labels.map((label) => classes.indexOf(label))) },
      steps: STEPS,
      lr: RATE,
      random: new SeededRandom(),
      batch: () => ({}),
      loss(_batch, _seed, trace) {
        const [weight, features, y] = ['weight', 'x', 'y'].map((name) => trace.variable(name));
        return crossEntropy(features.matmul(weight), y).mean().add(weight.square().sum().mul(DECAY));
      },
    });
    const { logits } = await mapRows(compute, weights, { others }, (rows, pass) => ({
      logits: rows.others.matmul(pass.get('weight')),
    }));
    return eachRow(logits).map((row) => classes[bestOf(row)]);
  };
}
