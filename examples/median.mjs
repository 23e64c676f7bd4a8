// A method of your own, in one file. Run it with:
//   covey simulate --plugin examples/median.mjs --set method=median
import { defineMethod, fitClassifier, sharedEvaluation, task, tensors, z } from 'covey-fl/methods';

const median = (values) => {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
};

export default defineMethod({
  name: 'median',
  version: 1,
  summary: "Each weight becomes the median of the clients' weights.",
  options: z.strictObject({}),

  create(setup) {
    const model = tensors(setup.model.tensors);
    const evaluation = sharedEvaluation(setup.model);

    // The client's half. Only the fields under `reply` can leave it.
    const train = task({
      name: 'train',
      release: 'each',
      request: { weights: model },
      reply: { weights: model },
      async run({ weights }, client) {
        const trained = await fitClassifier(setup, client, { weights });
        return { reply: { weights: trained.weights } };
      },
    });

    // The server's half.
    return {
      tasks: [train, evaluation.task],
      initial: ({ weights }) => ({ weights }),
      async round(state, federation) {
        const replies = [];
        for await (const { values } of await federation.collect(train, state)) replies.push(values.weights);
        const weights = Object.entries(state.weights).map(([name, tensor]) => {
          const data = tensor.data.map((_, i) => median(replies.map((reply) => reply[name].data[i])));
          return [name, { ...tensor, data }];
        });
        return { weights: Object.fromEntries(weights) };
      },
      evaluate: evaluation.report,
      model: ({ weights }) => weights,
    };
  },
});
