import type { ResolvedJob } from '../domains/adapter.js';
import type { MethodDefinition, Plugin, Task } from '../federation/contract.js';

/**
 * The job's plugins, with a method whose tasks show `onError` what they throw. The client runtime passes on only an
 * error's message.
 */
export function watchTaskErrors({ definition, plugins }: ResolvedJob, onError: (error: unknown) => void): Plugin[] {
  const watchTask = (task: Task): Task => ({
    ...task,
    async run(request, client) {
      try {
        return await task.run(request, client);
      } catch (error) {
        onError(error);
        throw error;
      }
    },
  });
  const watched: MethodDefinition = {
    ...definition,
    create(setup) {
      const method = definition.create(setup);
      return { ...method, tasks: method.tasks.map(watchTask) };
    },
  };
  return [watched, ...plugins.filter((plugin) => plugin !== definition)];
}
