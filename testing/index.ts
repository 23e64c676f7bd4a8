// The entry `covey-fl/testing`: what the author of a plugin needs to test it in one process, with any test runner.

export { openTestEngine, type TestEngine } from './engine.js';
export { type InMemoryOptions, type InMemoryResult, runInMemory } from './run-in-memory.js';
