import { fileURLToPath } from 'node:url';

export default {
  // So that the worker loads only the parts that a job needs.
  worker: { format: 'es' },
  // Vite does not look into workers for dependencies. It would find them at the first Join, and then reload the page.
  optimizeDeps: { entries: ['index.html', fileURLToPath(import.meta.resolve('covey-fl/client/worker'))] },
};
