export default {
  // So that the worker loads only the parts that a job needs.
  worker: { format: 'es' },
};
