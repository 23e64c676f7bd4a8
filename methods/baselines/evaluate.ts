import * as z from 'zod';
import { defineMethod, sharedEvaluation, type Task } from '../index.js';

/** The same task, but a client that holds no rows out scores all that it has. */
const withAllRows = (task: Task): Task => ({
  ...task,
  run(request, client) {
    const { train, test = train } = client.data;
    return task.run(request, { ...client, data: { train, test } });
  },
  createPooledTask: task.createPooledTask && ((setup) => withAllRows(task.createPooledTask?.(setup) as Task)),
});

export default defineMethod({
  name: 'evaluate',
  version: 1,
  summary: "Federated evaluation: a trained classifier's scores on the sites' rows, and no training.",
  options: z.strictObject({}),
  analytic: true,

  create({ job, model }) {
    const evaluation = sharedEvaluation(model);
    return {
      tasks: [job.data.testFraction === 0 ? withAllRows(evaluation.task) : evaluation.task],
      initial: ({ weights }) => ({ weights }),
      // The scores are this method's whole result, so they are gathered in the round, which waits for a quorum.
      async round(state, federation) {
        await evaluation.report(state, federation);
        return state;
      },
    };
  },
});
