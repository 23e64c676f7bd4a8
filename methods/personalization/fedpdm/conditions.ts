// Different extractors put one class in unrelated places, so a mixture of their features is of use to neither. The denoiser
// is therefore conditioned on a pair of a model and a class, numbered model by model. With one model, that is the class.

import { range, type Setup } from '../../index.js';
import type { FedPdmOptions } from './options.js';

type Model = Setup['model'];

/** Clients never learn `from`. An encoder's options name its checkpoint by digest. */
const identify = ({ options }: Model) => JSON.stringify({ ...options, from: undefined });

export function createConditions({ options, schema, groups }: Setup<FedPdmOptions>) {
  const classes = schema.classes.length;
  const models = options.conditionOnModel ? [...new Set([...groups.values()].map(identify))] : [];
  function getFirstCondition(model: Model): number {
    if (models.length <= 1) return 0;
    const index = models.indexOf(identify(model));
    if (index < 0) throw new Error(`No group of the job has this "${model.options.name}" model.`);
    return classes * index;
  }
  return {
    count: classes * Math.max(1, models.length),

    /** The condition of each row of a client that has this model. */
    ofRows(model: Model, labels: Iterable<number>): Int32Array {
      const first = getFirstCondition(model);
      return Int32Array.from(labels, (label) => first + label);
    },

    /**
     * For each class, the condition that a client draws features from. It is another model's only if no client of its own
     * model has the class: the client cannot learn the class that way, but its copy of the shared classifier then does not
     * forget it for the others. `held` is 1 for each condition that some client has rows of.
     */
    chooseForReplay(model: Model, held: readonly number[]): number[] {
      const first = getFirstCondition(model);
      return range(classes).map((label) => {
        const own = first + label;
        const candidates = [own, ...range(models.length).map((i) => classes * i + label)];
        return candidates.find((condition) => held[condition]) ?? own;
      });
    },
  };
}
